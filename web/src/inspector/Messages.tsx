import { Wrench } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import type { Api } from "../api/types";
import { LongText, Picture, Spans } from "../components/Text";
import { count } from "../format";

type Block = Api["Block"];

const SHOWN_AT_FIRST = 30;

function BlockView({ block }: { block: Block }) {
  switch (block.kind) {
    case "text":
      return <LongText text={block.text} markdown />;
    case "refusal":
      return <p className="notice error">{block.text}</p>;
    case "image":
      return <Picture url={block.text} />;
    case "call":
    case "result":
      return (
        <div className={`toolbox ${block.kind} ${block.isError ? "failed" : ""}`}>
          <div className="row">
            <Wrench /> {block.kind === "call" ? "Calls" : block.isError ? "Error from" : "Result of"}
            <strong className="mono">{block.name}</strong>
            <span className="line grow right muted small mono">{block.callId}</span>
          </div>
          <LongText text={block.text} />
          {block.images?.map((url, at) => (
            <Picture key={at} url={url} />
          ))}
        </div>
      );
    case "reasoning":
    case "other":
      return (
        <details>
          <summary>{block.name || (block.text ? "Reasoning" : "Reasoning, encrypted")}</summary>
          <LongText text={block.text} markdown={block.kind === "reasoning"} />
        </details>
      );
  }
}

export function Messages({ seen }: { seen: Api["Inspection"] }) {
  const [shown, setShown] = useState(SHOWN_AT_FIRST);
  const list = useRef<HTMLDivElement>(null);
  useEffect(() => {
    list.current?.querySelector(".inherited + .new, .reply")?.scrollIntoView({ block: "start" });
  }, []);
  const blocks = (all: Block[]) => all.map((block, at) => <BlockView key={at} block={block} />);
  const earlier = seen.messages.length - shown;
  const rewritten = seen.messages.filter((message) => message.novelty === "rewritten").length;
  return (
    <div className="stack messages" ref={list}>
      {!seen.whole && (
        <p className="notice">
          Part of this request is unreadable, or was held by the provider and not recorded. See the JSON.
        </p>
      )}
      {seen.tools.length > 0 && (
        <details>
          <summary>{count(seen.tools.length, "tool")} offered</summary>
          <div className="message">{blocks(seen.tools)}</div>
        </details>
      )}
      {earlier > 0 && (
        <button type="button" onClick={() => setShown(shown * 4)}>
          Show more of {count(earlier, "earlier message")}
        </button>
      )}
      {seen.messages.slice(-shown).map((message) => (
        <article key={message.number} className={`message ${message.novelty}`}>
          <h3>
            {message.role} <span className="muted">{message.number || ""}</span>
            {message.novelty !== "inherited" && <span className={`chip ${message.novelty}`}>{message.novelty}</span>}
          </h3>
          {message.changes.length > 0 ? <Spans spans={message.changes} /> : blocks(message.blocks)}
        </article>
      ))}
      {rewritten > 0 && <p className="notice">Above, {count(rewritten, "message")} changed since the parent.</p>}
      {seen.dropped.length > 0 && (
        <details className="notice">
          <summary>{count(seen.dropped.length, "message")} dropped since the parent</summary>
          {seen.dropped.map((message, at) => (
            <div key={at}>
              <h3>{message.role}</h3>
              <Spans spans={message.spans} />
            </div>
          ))}
        </details>
      )}
      {seen.choices.map((choice, at) => (
        <article key={at} className="message reply">
          <h3>{seen.choices.length > 1 ? `reply, choice ${at + 1}` : "reply"}</h3>
          {blocks(choice)}
        </article>
      ))}
      {seen.node.turn.error && <p className="notice error reply">{seen.node.turn.error}</p>}
    </div>
  );
}
