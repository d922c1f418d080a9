import { Link } from "wouter";
import { type AttemptRef, compareStepsUrl, refOf, stepUrl } from "../api/refs";
import type { Api } from "../api/types";
import { Notes, Status } from "../components/States";
import { LongText } from "../components/Text";
import { count, describeCalls, dollars, duration, tokens } from "../format";
import { type Outcome, useRefs } from "./hooks";

const KEY_REFUSED_STATUSES = [401, 403];

type LeaveOut = (parameter: string) => void;

function Remedy({ branch, onLeaveOut }: { branch: Api["Branch"]; onLeaveOut?: LeaveOut }) {
  const name = branch.refusedParameter;
  if (KEY_REFUSED_STATUSES.includes(branch.status ?? 0)) return <p>If the call needs a key, type one into the form.</p>;
  if (!name) return null;
  return (
    <div className="remedy">
      <p>
        The provider's error names <code>{name}</code>. The call can be sent without it.
      </p>
      <button type="button" disabled={!onLeaveOut} onClick={() => onLeaveOut?.(name)}>
        Leave out {name}
      </button>
    </div>
  );
}

type BranchProps = {
  branch: Api["Branch"];
  title: string;
  attempt: AttemptRef;
  source: AttemptRef;
  onLeaveOut?: LeaveOut;
};

function Branch({ branch, title, attempt, source, onLeaveOut }: BranchProps) {
  const { turn } = branch;
  return (
    <article className="branch stack">
      <div className="row">
        <strong className="line grow" title={title}>
          {title}
        </strong>
        <Status state={turn.state} />
      </div>
      {(turn.text || turn.refusal) && <LongText text={turn.text || turn.refusal} markdown />}
      {turn.toolCalls.length > 0 && <LongText text={describeCalls(turn.toolCalls)} />}
      {turn.error && <p className="notice error">{turn.error}</p>}
      <Remedy branch={branch} onLeaveOut={onLeaveOut} />
      <div className="row wrap small">
        <span className="muted grow">
          {branch.model} · {branch.provider} · {tokens(turn)} · {duration(branch.durationMs)}
          {branch.cost !== null && ` · ${dollars(branch.cost)}`}
        </span>
        <Link href={stepUrl(attempt)}>Open</Link>
        <Link href={compareStepsUrl(source, attempt)}>Compare</Link>
      </div>
    </article>
  );
}

const Unanswered = ({ title, isSending }: { title: string; isSending: boolean }) => (
  <article className="branch stack unanswered">
    <div className="row">
      <strong className="line grow" title={title}>
        {title}
      </strong>
      <span className={isSending ? "status streaming" : "muted"}>{isSending ? "waiting" : "stopped"}</span>
    </div>
    <p className="muted">{isSending ? "Not finished yet." : "If it was sent, it is recorded as far as it got."}</p>
  </article>
);

type Props = { outcome: Outcome; source: AttemptRef; onLeaveOut?: LeaveOut };

export function ForkOutcome({ outcome, source, onLeaveOut }: Props) {
  const attemptOf = useRefs(Object.values(outcome.branches));
  return (
    <>
      <Notes notes={outcome.notes} />
      <div className="branches">
        {outcome.titles.map((title, at) => {
          const branch = outcome.branches[at];
          if (!branch) return <Unanswered key={at} title={title} isSending={outcome.state === "sending"} />;
          return <Branch key={at} {...{ branch, title, source, onLeaveOut }} attempt={attemptOf(branch)} />;
        })}
      </div>
    </>
  );
}

function Ending({ replay }: { replay: Api["Replay"] }) {
  if (replay.error) return <p className="notice error">{replay.error}</p>;
  if (!replay.divergedAt)
    return <p className="notice good">Replayed {count(replay.steps.length, "step")} with the same tool calls.</p>;
  return (
    <div className="notice">
      <strong>Diverged at step {replay.stepNumbers?.[replay.divergedAt - 1]}.</strong> The model did something else in
      call {replay.divergedAt} of {replay.path.length}, so the recorded results no longer apply.
      <dl className="mono">
        <dt>Recorded</dt>
        <dd>{describeCalls(replay.expected ?? [])}</dd>
        <dt>Now</dt>
        <dd>{describeCalls(replay.steps.at(-1)?.turn.toolCalls ?? [])}</dd>
      </dl>
    </div>
  );
}

export function ReplayOutcome({ outcome, source, onLeaveOut }: Props) {
  const { replay, state } = outcome;
  const steps = Object.values(outcome.branches);
  const attemptOf = useRefs(steps);
  if (!replay) return <p className="muted">{state === "sending" ? "Starting…" : "Nothing was sent."}</p>;
  const titleAt = (at: number) => `Step ${replay.stepNumbers?.[at]}`;
  return (
    <>
      {state === "done" && <Ending replay={replay} />}
      <Notes notes={outcome.notes} />
      {steps.map((step, at) => (
        <Branch
          key={step.attemptId}
          branch={step}
          title={titleAt(at)}
          attempt={attemptOf(step)}
          source={refOf({ ref: replay.pathRefs?.[at] ?? source })}
          onLeaveOut={onLeaveOut}
        />
      ))}
      {state !== "done" && steps.length < replay.path.length && (
        <Unanswered title={titleAt(steps.length)} isSending={state === "sending"} />
      )}
    </>
  );
}
