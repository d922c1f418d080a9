import { Plus } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { AuthorChoice } from "../components/Filters";
import { RoleButton } from "../components/RoleButton";
import { CopyButton, Empty, Pending } from "../components/States";
import { LongText } from "../components/Text";
import { useParam } from "../components/useParam";
import { count, sessionUrl, time } from "../format";
import { RenameButton } from "./Dialogs";
import { type SpaceView, useSpace, useSpaces } from "./hooks";
import { Missing } from "./Missing";
import { Mode } from "./Parts";
import { Selected } from "./Selected";
import { isNotFound, useBranchRemoval } from "./sessionHooks";
import { Tree } from "./Tree";

/** The checkpoint that the URL names, or else the newest. */
export function useSelectedCheckpoint(space?: SpaceView) {
  const [chosen, choose] = useParam("checkpoint");
  const selected = space?.checkpoints.find((checkpoint) => checkpoint.id === chosen) ?? space?.checkpoints.at(-1);
  return [selected, choose] as const;
}

function EmptyBranches({ space }: { space: SpaceView }) {
  const removal = useBranchRemoval(space.id);
  if (!space.emptyBranches?.length) return null;
  return (
    <section className="stack" aria-label="Empty branches">
      <h2>Empty branches</h2>
      {space.emptyBranches.map((branch) => {
        const users = space.sessions.filter((session) => session.branch === branch).map((session) => session.name);
        return (
          <p key={branch} className="row">
            <span className="line grow">{branch}</span>
            {users.length > 0 ? (
              <span className="muted line">in use by {users.join(", ")}</span>
            ) : (
              <RoleButton
                needs="admin"
                type="button"
                aria-label={`Remove branch ${branch}`}
                disabled={removal.isPending}
                onClick={() => removal.mutate(branch)}
              >
                Remove
              </RoleButton>
            )}
          </p>
        );
      })}
      {removal.error && (
        <p className="notice error" role="alert">
          {removal.error.message}
        </p>
      )}
    </section>
  );
}

export function SpacePage({ name, onNewSession }: { name: string; onNewSession: () => void }) {
  const [pickedBranch, setBranch] = useState("main");
  const listed = useSpaces().data?.items.find((candidate) => candidate.name === name);
  const branch = listed && pickedBranch in listed.branches ? pickedBranch : "main";
  const query = useSpace(name, branch);
  const space = query.data;
  const [selected, choose] = useSelectedCheckpoint(space);
  const [author, setAuthor] = useParam("author");
  if (space && isNotFound(query.error)) return <Missing kind="space" name={name} id={space.id} />;
  if (!space)
    return (
      <div className="page">
        <Pending query={query} />
      </div>
    );
  const authors = [...new Set(space.checkpoints.map((checkpoint) => checkpoint.author))].sort();
  return (
    <div className="page">
      <header className="bar">
        <h1>{space.name}</h1>
        <RenameButton kind="space" name={space.name} />
        <span className="muted grow line">{count(space.checkpoints.length, "checkpoint")}</span>
        {(authors.length > 1 || author) && <AuthorChoice among={authors} value={author} onChange={setAuthor} />}
        <RoleButton needs="member" type="button" onClick={onNewSession}>
          <Plus /> Start a session
        </RoleButton>
      </header>
      <div className="space-page">
        <div className="scroll stack">
          {selected ? (
            <Tree space={space} author={author} selected={selected.id} onSelect={choose} />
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
                  on {session.branch} · {count(session.turns, "turn")} · {time(session.updatedAt)}
                </span>
                <Mode mode={session.mode} />
              </p>
            ))}
          </div>
          <EmptyBranches space={space} />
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
