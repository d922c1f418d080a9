import { memo, useState } from "react";
import ReactMarkdown, { type Components, defaultUrlTransform } from "react-markdown";
import remarkGfm from "remark-gfm";
import type { Api } from "../api/types";
import { number } from "../format";

const SHOWN_CHARACTERS = 4000;
const CONTEXT_CHARACTERS = 300;

const isInline = (url: string) => url.startsWith("data:image/");

/** Only an image that the recording itself holds is shown. Any other is named, and never fetched. */
export const Picture = ({ url }: { url: string }) =>
  isInline(url) ? (
    <img className="picture" src={url} alt="Recorded" />
  ) : (
    <span className="chip wrap">Image not loaded: {url.slice(0, 200)}</span>
  );

const COMPONENTS: Components = {
  img: ({ src }) => <Picture url={String(src ?? "")} />,
  a: ({ href, children }) => (
    <a href={href || undefined} title={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  ),
};

type Ast = { type: string; children?: Ast[] };

/** Prompts are full of tags such as <context>. They are shown as the text that they are. */
function htmlAsText() {
  return function visit(node: Ast) {
    node.children = node.children?.map((child) => {
      visit(child);
      if (child.type !== "html") return child;
      const text = { ...child, type: "text" };
      return node.type === "root" ? { type: "paragraph", children: [text] } : text;
    });
    if (!node.children) delete node.children;
  };
}

const safeUrl = (url: string, key: string) => (key === "src" && isInline(url) ? url : defaultUrlTransform(url));

export const LongText = memo(({ text, markdown }: { text: string; markdown?: boolean }) => {
  const [whole, setWhole] = useState(false);
  const shown = whole ? text : text.slice(0, SHOWN_CHARACTERS);
  return (
    <>
      {markdown && shown.length <= 10 * SHOWN_CHARACTERS ? (
        <div className="markdown">
          <ReactMarkdown remarkPlugins={[remarkGfm, htmlAsText]} components={COMPONENTS} urlTransform={safeUrl}>
            {shown}
          </ReactMarkdown>
        </div>
      ) : (
        <pre>{shown}</pre>
      )}
      {shown.length < text.length && (
        <button type="button" className="link" onClick={() => setWhole(true)}>
          Show all {number(text.length)} characters
        </button>
      )}
    </>
  );
});

function Unchanged({ text }: { text: string }) {
  const [whole, setWhole] = useState(text.length < 3 * CONTEXT_CHARACTERS);
  if (whole) return text;
  return (
    <>
      {text.slice(0, CONTEXT_CHARACTERS)}
      <button type="button" className="link" onClick={() => setWhole(true)}>
        … {number(text.length - 2 * CONTEXT_CHARACTERS)} unchanged characters …
      </button>
      {text.slice(-CONTEXT_CHARACTERS)}
    </>
  );
}

export const Spans = ({ spans, without }: { spans: Api["Span"][]; without?: Api["Span"]["op"] }) => (
  <div className="spans">
    {spans.map(({ op, text }, at) => {
      if (op === without) return null;
      if (op === "same") return <Unchanged key={at} text={text} />;
      return op === "added" ? <ins key={at}>{text}</ins> : <del key={at}>{text}</del>;
    })}
  </div>
);
