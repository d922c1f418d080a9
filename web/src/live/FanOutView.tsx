import { useState } from "react";
import { Link } from "wouter";
import { refOf, stepUrl } from "../api/refs";
import { LongText } from "../components/Text";
import { count, dollars, nodeUrl, runUrl, tokensInWords } from "../format";
import type { FanOut, Result } from "./hooks";
import { type Act, ActionButton, AgentStatus, type Held, isActive } from "./Parts";

const FEW_AGENTS = 8;
const CARDS_AT_A_TIME = 120;
const SHOWN_FILES = 5;
const STATES = ["starting", "running", "finished", "failed", "killed"];

/** Results that an older version saved name only the node. */
const callUrl = (node: string, ref?: string | null) => (ref ? stepUrl(refOf({ ref })) : nodeUrl(node));

type Props = { fanOut: FanOut; live: Held; act: Act };

function AgentCard({ agent, fanOut, live, act }: Props & { agent: Result }) {
  const about = { act, id: agent.run, name: agent.name, hint: agent.hint };
  const held = live.agents.get(agent.run);
  const child = agent.run !== fanOut.snapshot.source;
  const running = held !== undefined && isActive(agent);
  return (
    <article className="agent" aria-label={agent.name}>
      <header className="row">
        <Link className="agent-name grow line" href={runUrl(agent.run)} title="Open its run">
          {agent.name}
        </Link>
        <AgentStatus agent={agent} gone={!held} />
      </header>
      <p className={agent.hint ? "agent-hint" : "agent-hint muted"}>{agent.hint ?? "No hint"}</p>
      <div className="agent-answer">
        {agent.answer ? <LongText text={agent.answer} markdown /> : <span className="muted">No answer</span>}
      </div>
      <p className="muted small">
        {agent.node ? (
          <Link href={callUrl(agent.node, agent.ref)}>{count(agent.calls, "call")}</Link>
        ) : (
          count(agent.calls, "call")
        )}
        {agent.calls > 0 && (
          <>
            {` · ${tokensInWords(agent)}`}
            <br />
            {agent.cost === null ? "Cost unknown" : dollars(agent.cost)}
          </>
        )}
      </p>
      <div className="small">
        {agent.changed.slice(0, SHOWN_FILES).map(({ path, op }) => (
          <div key={path} className="row" title={path}>
            <span className="mono line grow">{path}</span> <span className="muted">{op}</span>
          </div>
        ))}
        {agent.changed.length > SHOWN_FILES && <p className="muted">and {agent.changed.length - SHOWN_FILES} more</p>}
        {agent.changed.length === 0 && <p className="muted">No changed file</p>}
        {child && agent.changed.length > 0 && !agent.canKeep && (
          <p className="muted">These files can no longer be kept.</p>
        )}
      </div>
      <footer className="row wrap">
        {running && <ActionButton {...about} verb="Hint" />}
        {running && <ActionButton {...about} verb="Branch" />}
        {held?.hasLog !== false && <ActionButton {...about} verb="Log" />}
        {child && <ActionButton act={act} verb="Diff" name={agent.name} fanOut={fanOut} />}
        {agent.canKeep && <ActionButton {...about} verb="Keep" running={running} />}
        {running && <ActionButton {...about} verb="Kill" />}
        {child && held && <ActionButton {...about} verb="Remove" what="agent" />}
      </footer>
    </article>
  );
}

export function FanOutView(props: Props) {
  const { fanOut, live, act } = props;
  const { snapshot, agents } = fanOut;
  const [filter, setFilter] = useState("");
  const [limit, setLimit] = useState(CARDS_AT_A_TIME);
  const held = live.snapshots.get(snapshot.id);
  const about = { act, id: snapshot.id, name: snapshot.id };
  const matching = agents.filter((agent) =>
    [agent.name, agent.state, agent.hint, agent.answer].join("\n").toLowerCase().includes(filter.toLowerCase()),
  );
  const tally = STATES.map((state) => [agents.filter((agent) => agent.state === state).length, state])
    .filter(([many]) => many)
    .map((words) => words.join(" "));
  return (
    <section className="page" aria-label="Fan-out">
      <header className="bar">
        <div className="grow">
          <h2 className="line">
            {fanOut.name} <span className="mono muted">{snapshot.id}</span>
          </h2>
          <p className="muted">
            {held ? tally.join(", ") : "Ended"}
            {snapshot.pauseMs !== null && ` · paused ${snapshot.pauseMs.toFixed(1)} ms`}
            {snapshot.copyMs > 0 && ` · ${snapshot.copyMs.toFixed(1)} ms to copy files`}
            {snapshot.node && (
              <>
                {" · "}
                <Link href={callUrl(snapshot.node, fanOut.sharedRef)}>Shared node</Link>
              </>
            )}
          </p>
        </div>
        {(agents.length > FEW_AGENTS || filter) && (
          <input
            type="search"
            aria-label="Filter agents"
            placeholder="Filter agents"
            value={filter}
            onChange={(event) => setFilter(event.target.value)}
          />
        )}
        {held?.canSpawn && <ActionButton {...about} verb="Spawn" primary />}
        <ActionButton {...about} verb="Remove" what={held ? "snapshot" : "results"} />
      </header>
      <div className="scroll">
        <div className="agents">
          {matching.slice(0, limit).map((agent) => (
            <AgentCard key={agent.run} agent={agent} {...props} />
          ))}
          {matching.length === 0 && <p className="muted">No agent matches.</p>}
          {held?.canSpawn && agents.length === 1 && <p className="muted">Spawn starts children from this snapshot.</p>}
        </div>
        {matching.length > limit && (
          <button type="button" className="more" onClick={() => setLimit(limit + CARDS_AT_A_TIME)}>
            Show more of {matching.length}
          </button>
        )}
      </div>
    </section>
  );
}
