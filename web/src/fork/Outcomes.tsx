import { Link } from "wouter";
import type { Api } from "../api/types";
import { Notes, Status } from "../components/States";
import { LongText } from "../components/Text";
import { compareUrl, count, describeCalls, dollars, duration, nodeUrl, tokens } from "../format";

function Branch({ branch, title, source }: { branch: Api["Branch"]; title: string; source: string }) {
  const { turn } = branch;
  return (
    <article className="branch stack">
      <div className="row">
        <strong className="line grow" title={title}>
          {title}
        </strong>
        <Status state={turn.state} />
      </div>
      <LongText text={turn.text || turn.refusal} markdown />
      {turn.toolCalls.length > 0 && <LongText text={describeCalls(turn.toolCalls)} />}
      {turn.error && <p className="notice error">{turn.error}</p>}
      <div className="row wrap small">
        <span className="muted grow">
          {branch.model} · {branch.provider} · {tokens(turn)} · {duration(branch.durationMs)}
          {branch.cost !== null && ` · ${dollars(branch.cost)}`}
        </span>
        <Link href={nodeUrl(branch.nodeId)}>Open</Link>
        <Link href={compareUrl(source, branch.nodeId)}>Compare</Link>
      </div>
    </article>
  );
}

export const ForkOutcome = ({ fork, source }: { fork: Api["Fork"]; source: string }) => (
  <>
    <Notes notes={fork.notes} />
    <div className="branches">
      {fork.branches.map((branch, at) => (
        <Branch key={branch.attemptId} branch={branch} title={branch.name ?? `Branch ${at + 1}`} source={source} />
      ))}
    </div>
  </>
);

export const ReplayOutcome = ({ replay }: { replay: Api["Replay"] }) => (
  <>
    {replay.divergedAt ? (
      <div className="notice">
        <strong>
          Diverged at step {replay.divergedAt} of {replay.path.length}.
        </strong>{" "}
        The model did something else, so the recorded results no longer apply.
        <dl className="mono">
          <dt>Recorded</dt>
          <dd>{describeCalls(replay.expected ?? [])}</dd>
          <dt>Now</dt>
          <dd>{describeCalls(replay.steps.at(-1)?.turn.toolCalls ?? [])}</dd>
        </dl>
      </div>
    ) : (
      <p className={replay.error ? "notice error" : "notice good"}>
        {replay.error ?? `Replayed ${count(replay.steps.length, "step")} with the same tool calls.`}
      </p>
    )}
    <Notes notes={replay.notes} />
    {replay.steps.map((step, at) => (
      <Branch key={step.attemptId} branch={step} title={`Step ${at + 1}`} source={replay.path[at] ?? ""} />
    ))}
  </>
);
