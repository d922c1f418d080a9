import { type ComponentProps, createContext, memo, useContext, useState } from "react";
import ReactMarkdown, { type Components, defaultUrlTransform, type Options } from "react-markdown";
import remarkGfm from "remark-gfm";
import type { Api } from "../api/types";
import { number } from "../format";
import { Marked } from "../search/Marked";
import { holds } from "../search/sought";
import { hasServer } from "../standalone/data";
import { Boundary } from "./Boundary";
import { codeAsText, htmlAsText } from "./markdownPlugins";

const SHOWN_CHARACTERS = 4000;
const CONTEXT_CHARACTERS = 300;

/** Whether Markdown is shown exactly as it was written. */
export const PlainText = createContext(false);

const isInline = (url: string) => url.startsWith("data:image/");

/** Only an image that the recording itself holds is shown. Any other is named, and never fetched. */
export const Picture = ({ url }: { url: string }) =>
  isInline(url) ? (
    <img className="picture" src={url} alt="Recorded" />
  ) : (
    <span className="chip wrap">Image not loaded: {url.slice(0, 200)}</span>
  );

function RecordedLink({ href, children }: ComponentProps<"a">) {
  // Nothing in a shared page leads to the network, not even on a click.
  if (!hasServer)
    return (
      <>
        {children}
        {href && href !== children && <span className="muted"> ({href})</span>}
      </>
    );
  return (
    <a href={href || undefined} title={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  );
}

const COMPONENTS: Components = { img: ({ src }) => <Picture url={String(src ?? "")} />, a: RecordedLink };

// A single tilde is a home folder or an estimate more often than it strikes text out.
const PLUGINS: Options["remarkPlugins"] = [[remarkGfm, { singleTilde: false }], htmlAsText, codeAsText];

const safeUrl = (url: string, key: string) => (key === "src" && isInline(url) ? url : defaultUrlTransform(url));

type LongTextProps = { text: string; markdown?: boolean; unfolded?: boolean; sought?: RegExp };

/** A text that holds what is `sought` is shown whole and as it was written, which is the form that was searched. */
export const LongText = memo(({ text, markdown, unfolded = false, sought }: LongTextProps) => {
  const [whole, setWhole] = useState(unfolded);
  const plain = useContext(PlainText);
  if (holds(text, sought))
    return (
      <pre>
        <Marked text={text} pattern={sought} />
      </pre>
    );
  const shown = whole ? text : text.slice(0, SHOWN_CHARACTERS);
  return (
    <>
      {markdown && !plain && shown.length <= 10 * SHOWN_CHARACTERS ? (
        <Boundary fallback={<pre>{shown}</pre>}>
          <div className="markdown">
            <ReactMarkdown remarkPlugins={PLUGINS} components={COMPONENTS} urlTransform={safeUrl}>
              {shown}
            </ReactMarkdown>
          </div>
        </Boundary>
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
