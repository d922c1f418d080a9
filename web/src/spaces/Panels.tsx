// What opens beside a chat.

import { X } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { CopyButton, Empty, Pending } from "../components/States";
import { LongText } from "../components/Text";
import { count, number, spaceUrl } from "../format";
import type { Session, SpaceView, useSessionContext } from "./hooks";
import { MODES, Mode } from "./Parts";
import { Selected } from "./Selected";
import { Tree } from "./Tree";

export const Panel = ({ title, onClose, children }: { title: string; onClose: () => void; children: ReactNode }) => (
  <aside className="chat-panel" aria-label={title}>
    <header className="bar">
      <h2 className="grow">{title}</h2>
      <button type="button" className="quiet" aria-label="Close" onClick={onClose}>
        <X />
      </button>
    </header>
    <div className="scroll stack">{children}</div>
  </aside>
);

export function History({ session, space }: { session: Session; space?: SpaceView }) {
  const [chosen, choose] = useState<string>();
  const find = (id?: string | null) => space?.checkpoints.find((checkpoint) => checkpoint.id === id);
  const selected = find(chosen) ?? find(session.checkpoint) ?? space?.checkpoints.at(-1);
  if (!space || !selected) {
    return (
      <Empty title="No checkpoint yet">
        <p>Save checkpoint keeps what you have decided, for any model to continue from.</p>
      </Empty>
    );
  }
  return (
    <>
      <div className="tree-window">
        <Tree space={space} selected={selected.id} current={session.checkpoint} onSelect={choose} />
      </div>
      <Selected space={space} checkpoint={selected} session={session} onSelect={choose} />
      <Link href={`${spaceUrl(space.name)}?checkpoint=${selected.id}`}>Open {space.name}, with its brief</Link>
    </>
  );
}

const ContextMessage = ({ by, text }: { by: string; text: string }) => (
  <div>
    <h3 className="muted">{by}</h3>
    <div className="verbatim">
      <LongText text={text} />
    </div>
  </div>
);

/** Only what the server says that it would send. */
export function Seen({ query }: { query: ReturnType<typeof useSessionContext> }) {
  if (!query.data || query.error) return <Pending query={query} />;
  const { mode, checkpoints, system, turns, dropped, tokensEstimated, provider, model, request } = query.data;
  const body = JSON.stringify(request, null, 2);
  return (
    <>
      <p>
        <Mode mode={mode} /> {MODES[mode]}
      </p>
      <p className="muted">
        {count(checkpoints.length, "checkpoint")} and {count(turns.length, "turn")}, about {number(tokensEstimated)}{" "}
        tokens
        {provider && `, for ${provider}/${model}`}. Your next message comes after them.
      </p>
      {dropped.length > 0 && <p className="notice">Dropped for length: the oldest {count(dropped.length, "turn")}.</p>}
      {system && <ContextMessage by="System" text={system} />}
      {turns.flatMap((turn) => [
        <ContextMessage key={`user ${turn.number}`} by={`User, turn ${turn.number}`} text={turn.message} />,
        <ContextMessage key={`assistant ${turn.number}`} by={`Assistant, turn ${turn.number}`} text={turn.reply} />,
      ])}
      {request && (
        <details>
          <summary>The request as JSON</summary>
          <div className="verbatim">
            <LongText text={body} />
          </div>
          <CopyButton label="Copy" text={() => body} />
        </details>
      )}
    </>
  );
}
