import "./patch.css";

function Line({ text }: { text: string }) {
  if (text.startsWith("+")) return <ins>{text}</ins>;
  if (text.startsWith("-")) return <del>{text}</del>;
  return <span className={/^[@\\]/.test(text) ? "muted" : undefined}>{text}</span>;
}

/** The lines of a unified diff. It belongs in an element of the class `patch`. */
export const PatchLines = ({ lines }: { lines: string[] }) => (
  <pre>
    {lines.map((line, at) => (
      <Line key={at} text={line} />
    ))}
  </pre>
);
