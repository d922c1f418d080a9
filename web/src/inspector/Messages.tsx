import { Wrench } from "lucide-react";
import { type ReactNode, useContext, useEffect, useMemo, useRef, useState } from "react";
import { shownRef } from "../api/refs";
import type { Api } from "../api/types";
import { LongText, Picture, Spans } from "../components/Text";
import { capsulesIn, OffloadedTo } from "../context/Offloading";
import { count } from "../format";
import { Marked } from "../search/Marked";
import { holds, isQuoted, placeOf, type Sought, SoughtText } from "../search/sought";
import { hasServer } from "../standalone/data";
import { EarlierBlames } from "../why/EarlierBlames";
import { BlamedText, type Marking, markingsOf } from "../why/marking";
import { WhyThisCall, WhyThisReply } from "../why/WhyButtons";

type Block = Api["Block"];

const SHOWN_AT_FIRST = 30;

const blockHolds = (block: Block, sought?: Sought) =>
  block.kind !== "image" &&
  (holds(block.text, sought?.pattern) || (block.kind === "call" && holds(block.name ?? "", sought?.pattern)));

/** The block that a search leads to: one in the hit's place, at best the one that it quotes, and else a new one. */
function targetOf(seen: Api["Inspection"], sought?: Sought) {
  const replies = seen.choices.map((blocks) => ({ role: "reply", novelty: "new", blocks }));
  const messages = [...seen.messages, ...replies];
  const holding = messages.flatMap(({ role, novelty, blocks }, messageIndex) =>
    blocks
      .filter((block) => blockHolds(block, sought))
      .map((block) => ({
        block,
        messageIndex,
        isNew: novelty !== "inherited",
        isInPlace: placeOf(block, role) === sought?.place,
      })),
  );
  const inPlace = holding.filter((found) => found.isInPlace);
  const quoted = inPlace.filter((found) => isQuoted(found.block.text, sought?.snippet));
  const choices = [quoted, inPlace].find((some) => some.length > 0) ?? holding;
  return choices.find((found) => found.isNew) ?? choices[0];
}

function BlockView({ block, sought, action }: { block: Block; sought?: Sought; action?: ReactNode }) {
  const pattern = sought?.pattern;
  switch (block.kind) {
    case "text":
      return <LongText text={block.text} markdown sought={pattern} />;
    case "refusal":
      return (
        <p className="notice error">
          <Marked text={block.text} pattern={pattern} />
        </p>
      );
    case "image":
      return <Picture url={block.text} />;
    case "call":
    case "result":
      return (
        <div className={`toolbox ${block.kind} ${block.isError ? "failed" : ""}`}>
          <div className="row">
            <Wrench /> {block.kind === "call" ? "Calls" : block.isError ? "Error from" : "Result of"}
            <strong className="mono">
              <Marked text={block.name ?? ""} pattern={block.kind === "call" ? pattern : undefined} />
            </strong>
            <span className="line grow right muted small mono">{block.callId}</span>
            {action}
          </div>
          <LongText text={block.text} sought={pattern} />
          {block.images?.map((url, at) => (
            <Picture key={at} url={url} />
          ))}
        </div>
      );
    case "reasoning":
    case "other":
      return (
        <details open={blockHolds(block, sought)}>
          <summary>{block.name || (block.text ? "Reasoning" : "Reasoning, encrypted")}</summary>
          <LongText text={block.text} markdown={block.kind === "reasoning"} sought={pattern} />
        </details>
      );
  }
}

/** A block that holds a blame's cause, or a text that carried it. */
const BlamedBlock = ({ block, marking }: { block: Block; marking: Marking }) => (
  <div className={`blamed ${marking.isCause ? "cause" : ""} ${marking.isFocused ? "focused" : ""}`}>
    <span className="chip">{marking.isCause ? "cause" : "passed on"}</span>
    <BlockView block={block} sought={{ pattern: marking.pattern }} />
  </div>
);

export function Messages({ seen }: { seen: Api["Inspection"] }) {
  const sought = useContext(SoughtText);
  const target = sought?.place === "error" ? undefined : targetOf(seen, sought);
  const [asked, setAsked] = useState(SHOWN_AT_FIRST);
  const blamed = useContext(BlamedText);
  const markings = useMemo(() => blamed && markingsOf(seen, blamed.report, blamed.focused), [seen, blamed]);
  const needed = [...(markings?.values() ?? []), ...(target ? [target] : [])];
  const shown = Math.max(asked, ...needed.map(({ messageIndex }) => seen.messages.length - messageIndex));
  const list = useRef<HTMLDivElement>(null);
  useEffect(() => {
    list.current?.querySelector(".inherited + .new, .reply")?.scrollIntoView({ block: "start" });
  }, []);
  useEffect(() => {
    if (!sought) return;
    const mark = list.current?.querySelector(".target mark") ?? list.current?.querySelector(".notice.reply mark");
    mark?.scrollIntoView({ block: "center" });
  }, [sought]);
  const focused = blamed?.focused;
  useEffect(() => {
    if (!focused) return;
    const block = list.current?.querySelector(".blamed.focused");
    (block?.querySelector("mark") ?? block)?.scrollIntoView({ block: "center" });
  }, [focused]);
  const blocks = (all: Block[], isReply = false) =>
    all.map((block, at) => {
      const marking = markings?.get(block);
      if (marking) return <BlamedBlock key={at} block={block} marking={marking} />;
      const action = isReply && hasServer && block.kind === "call" && (
        <WhyThisCall node={seen.node} tool={block.name ?? ""} />
      );
      const view = <BlockView key={at} block={block} sought={sought} action={action} />;
      return block === target?.block ? (
        <div key={at} className="target">
          {view}
        </div>
      ) : (
        view
      );
    });
  const capsulesOf = (message: Api["Seen"]) => capsulesIn(message, seen.node.meta.offloaded);
  const showsChanges = (message: Api["Seen"]) =>
    message.changes.length > 0 &&
    capsulesOf(message).length === 0 &&
    !message.blocks.some((block) => blockHolds(block, sought) || markings?.has(block));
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
        <details open={seen.tools.some((tool) => markings?.has(tool))}>
          <summary>{count(seen.tools.length, "tool")} offered</summary>
          <div className="message">
            {seen.tools.map((tool, at) => {
              const marking = markings?.get(tool);
              return marking ? (
                <BlamedBlock key={at} block={tool} marking={marking} />
              ) : (
                <BlockView key={at} block={tool} />
              );
            })}
          </div>
        </details>
      )}
      {earlier > 0 && (
        <button type="button" onClick={() => setAsked(shown * 4)}>
          Show more of {count(earlier, "earlier message")}
        </button>
      )}
      {seen.messages.slice(-shown).map((message) => (
        <article key={message.number} className={`message ${message.novelty}`}>
          <h3>
            {message.role} <span className="muted">{message.number || ""}</span>
            {message.novelty !== "inherited" && <span className={`chip ${message.novelty}`}>{message.novelty}</span>}
            {capsulesOf(message).map((capsule) => (
              <OffloadedTo key={capsule} capsule={capsule} />
            ))}
          </h3>
          {showsChanges(message) ? <Spans spans={message.changes} /> : blocks(message.blocks)}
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
          <div className="row">
            <h3 className="grow">{seen.choices.length > 1 ? `reply, choice ${at + 1}` : "reply"}</h3>
            {at === 0 && hasServer && <WhyThisReply node={seen.node} />}
          </div>
          {blocks(choice, at === 0)}
        </article>
      ))}
      <EarlierBlames attempt={shownRef(seen.node)} />
      {seen.node.turn.error && (
        <p className="notice error reply">
          <Marked text={seen.node.turn.error} pattern={sought?.pattern} />
        </p>
      )}
    </div>
  );
}
