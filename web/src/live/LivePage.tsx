import { useState } from "react";
import { Link } from "wouter";
import type { Api } from "../api/types";
import { Command, Empty, Pending } from "../components/States";
import { useParam } from "../components/useParam";
import { count, runUrl, time } from "../format";
import { ActionDialog } from "./Dialogs";
import { FanOutView } from "./FanOutView";
import { useAgentTrees, useFanOuts, useUnlistedFanOut } from "./hooks";
import { type Act, type Action, ActionButton, AgentStatus, type Held, isActive } from "./Parts";
import "./live.css";

const NothingLive = () => (
  <Empty title="No agent is live">
    <p>
      A live branch forks a running agent, with its memory and files, into copies that each follow a hint. Nothing
      before the branch point runs twice.
    </p>
    <p>Start an agent in this project's folder, and branch it here:</p>
    <Command>forkmind live run --name agent --workspace work -- python agent.py</Command>
    <p>
      A LangGraph agent needs no change. Any other Python agent calls <code>live.branch_point()</code> between steps.
    </p>
  </Empty>
);

function AgentTree({ tree, act }: { tree: Api["LiveFamily"]; act: Act }) {
  const [agent, ...children] = tree.agents;
  if (!agent) return null;
  const about = { act, id: agent.id, name: agent.name, hint: agent.hint };
  return (
    <li className="row" aria-label={agent.name}>
      <Link className="agent-name line" href={runUrl(agent.id)}>
        {agent.name}
      </Link>
      <AgentStatus agent={agent} />
      <span className="muted grow line">
        {count(tree.snapshots.length, "snapshot")}
        {children.length > 0 && ` · ${children.filter(isActive).length} of ${children.length} spawned are running`}
        {agent.workspace && ` · ${agent.workspace}`}
      </span>
      {isActive(agent) && <ActionButton {...about} verb="Branch" primary />}
      {isActive(agent) && <ActionButton {...about} verb="Hint" />}
      {agent.hasLog && <ActionButton {...about} verb="Log" />}
      {isActive(agent) && <ActionButton {...about} verb="Kill" />}
      <ActionButton {...about} verb="Remove" what="agent" />
    </li>
  );
}

export default function LivePage() {
  const [trees, fanOuts] = [useAgentTrees(), useFanOuts()];
  const [chosen, choose] = useParam("snapshot");
  const [action, act] = useState<Action>();
  const error = trees.error ?? fanOuts.error;
  const listed = chosen ? fanOuts.data?.find((fanOut) => fanOut.snapshot.id === chosen) : fanOuts.data?.[0];
  const isUnlisted = Boolean(chosen && fanOuts.data && !listed);
  const unlisted = useUnlistedFanOut(chosen, isUnlisted);
  const shown = isUnlisted ? unlisted.data : listed;
  const live: Held = {
    agents: new Map(trees.data?.flatMap((tree) => tree.agents).map((agent) => [agent.id, agent])),
    snapshots: new Map(trees.data?.flatMap((tree) => tree.snapshots).map((snapshot) => [snapshot.id, snapshot])),
  };
  return (
    <div className="page">
      <title>Live branches · ForkMind</title>
      <header className="bar">
        <h1>Live branches</h1>
        {error && trees.data && fanOuts.data && (
          <span className="failure" role="alert">
            This may be out of date. {error.message}
          </span>
        )}
      </header>
      {!trees.data || !fanOuts.data ? (
        <Pending query={trees.data ? fanOuts : trees} />
      ) : !chosen && !shown && trees.data.length === 0 ? (
        <NothingLive />
      ) : (
        <>
          {trees.data.length > 0 && (
            <ul className="agent-trees" aria-label="Live agents">
              {trees.data.map((tree) => (
                <AgentTree key={tree.pid} tree={tree} act={act} />
              ))}
            </ul>
          )}
          {shown || chosen ? (
            <div className="fan-outs">
              <nav aria-label="Fan-outs">
                {fanOuts.data.map(({ name, snapshot, agents }) => (
                  <button
                    key={snapshot.id}
                    type="button"
                    aria-current={snapshot.id === shown?.snapshot.id}
                    onClick={() => choose(snapshot.id)}
                  >
                    <span className={`status line ${live.snapshots.has(snapshot.id) ? "complete" : ""}`}>{name}</span>
                    <span className="muted small line">
                      {count(agents.length, "agent")} · {time(snapshot.createdAt)}
                    </span>
                  </button>
                ))}
              </nav>
              {shown ? (
                <FanOutView key={shown.snapshot.id} fanOut={shown} live={live} act={act} />
              ) : unlisted.data === null ? (
                <Empty title={`There is no snapshot ${chosen}`}>
                  <p>It may have been removed.</p>
                  <Link href="/live">See all live branches</Link>
                </Empty>
              ) : (
                <Pending query={unlisted} />
              )}
            </div>
          ) : (
            <Empty title="There is no snapshot yet">
              <p>Branch takes one at the agent's next safe point. Then spawn children from it, each with a hint.</p>
            </Empty>
          )}
        </>
      )}
      {action && <ActionDialog action={action} onSnapshot={choose} onClose={() => act(undefined)} />}
    </div>
  );
}
