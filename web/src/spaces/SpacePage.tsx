import { Plus } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { CopyButton, Empty, Pending } from "../components/States";
import { LongText } from "../components/Text";
import { useParam } from "../components/useParam";
import { count, sessionUrl } from "../format";
import { useSpace } from "./hooks";
import { Mode } from "./Parts";
import { Selected } from "./Selected";
import { Tree } from "./Tree";

export function SpacePage({ name, onNewSession }: { name: string; onNewSession: () => void }) {
  const [branch, setBranch] = useState("main");
  const [chosen, choose] = useParam("checkpoint");
  const query = useSpace(name, branch);
  const space = query.data;
  if (!space)
    return (
      <div className="page">
        <Pending query={query} />
      </div>
    );
  const selected = space.checkpoints.find((checkpoint) => checkpoint.id === chosen) ?? space.checkpoints.at(-1);
  return (
    <div className="page">
      <header className="bar">
        <h1>{space.name}</h1>
        <span className="muted grow line">{count(space.checkpoints.length, "checkpoint")}</span>
        <button type="button" onClick={onNewSession}>
          <Plus /> Start a session
        </button>
      </header>
      <div className="space-page">
        <div className="scroll stack">
          {selected ? (
            <Tree space={space} selected={selected.id} onSelect={choose} />
          ) : (
            <Empty title="No checkpoint yet">
              <p>Chat in a session of this space, and save what you decided.</p>
            </Empty>
          )}
          {space.sessions.length > 0 && <h2>Sessions</h2>}
          <div>
            {space.sessions.map((session) => (
              <p key={session.id} className="row space-session">
                <Link className="line" href={sessionUrl(session.name)}>
                  {session.name}
                </Link>
                <span className="muted grow line">
                  on {session.branch} · {count(session.turns, "turn")}
                </span>
                <Mode mode={session.mode} />
              </p>
            ))}
          </div>
          {selected && (
            <section className="stack" aria-label="Brief">
              <div className="row">
                <h2>Brief</h2>
                <span className="muted grow line">to paste into any model</span>
                <select
                  aria-label="Branch of the brief"
                  value={branch}
                  onChange={(event) => setBranch(event.target.value)}
                >
                  {Object.keys(space.branches).map((branchName) => (
                    <option key={branchName} value={branchName}>
                      {branchName}
                    </option>
                  ))}
                </select>
                <CopyButton label="Copy" text={() => space.brief ?? ""} />
              </div>
              <div className="verbatim">
                <LongText text={space.brief ?? "This branch has no checkpoint yet."} />
              </div>
            </section>
          )}
        </div>
        {selected && (
          <div className="scroll">
            <Selected space={space} checkpoint={selected} onSelect={choose} />
          </div>
        )}
      </div>
    </div>
  );
}
