import { Check, Columns2, Minus, X } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { useInspection } from "../api/hooks";
import type { Api } from "../api/types";
import { Notes } from "../components/States";
import { LongText } from "../components/Text";
import { compareUrl, describeCalls, dollars, duration, nodeUrl } from "../format";
import type { Pin } from "./hooks";

const MARKS = { pass: Check, fail: X, skipped: Minus };

const percent = (share: number) => `${Math.round(100 * share)}%`;

const TurnContent = ({ turn }: { turn: Api["Turn"] }) => (
  <>
    {(turn.text || turn.refusal) && <LongText text={turn.text || turn.refusal} />}
    {turn.toolCalls.length > 0 && <LongText text={describeCalls(turn.toolCalls)} />}
    {turn.error && <p className="failure">{turn.error}</p>}
  </>
);

function Recorded({ nodeRef }: { nodeRef: string }) {
  const { data, error } = useInspection(nodeRef);
  return data ? <TurnContent turn={data.node.turn} /> : <p className="muted">{error?.message ?? "Loading…"}</p>;
}

/** A trial that got no answer has no step to compare, so the file's own text stands in. */
const BesideBaseline = ({ pin, trial }: { pin: Pin; trial: Api["Trial"] }) => (
  <div className="pair">
    <section className="stack" aria-label="Baseline">
      <strong>Baseline</strong>
      {trial.baseline ? <Recorded nodeRef={trial.baseline} /> : <LongText text={pin.baseline} />}
    </section>
    <section className="stack" aria-label="Now">
      <strong>Now</strong>
      {trial.candidate ? <Recorded nodeRef={trial.candidate} /> : <p className="muted">No answer</p>}
    </section>
  </div>
);

const Trial = ({ pin, trial }: { pin: Pin; trial: Api["Trial"] }) => (
  <>
    <ul className="checks" aria-label="Checks">
      {trial.checks.map(({ name, status, detail }, at) => {
        const Mark = MARKS[status];
        return (
          <li key={at} className={status}>
            <Mark role="img" aria-label={status} />
            <span>
              <strong>{name}</strong>{" "}
              <span className="muted">{status === "skipped" ? `skipped: ${detail}` : detail}</span>
            </span>
          </li>
        );
      })}
    </ul>
    {trial.stubbed.length > 0 && <p className="notice">Answered with a tool error: {describeCalls(trial.stubbed)}</p>}
    {!trial.ok && <BesideBaseline pin={pin} trial={trial} />}
    <div className="row wrap">
      {trial.baseline && trial.candidate && (
        <>
          <Link className="button" href={compareUrl(trial.baseline, trial.candidate)}>
            <Columns2 /> Compare with the baseline
          </Link>
          <Link className="button" href={nodeUrl(trial.candidate)}>
            Open in the graph
          </Link>
        </>
      )}
      <span className="muted grow right">
        {duration(trial.durationMs)}
        {trial.cost !== null && ` · ${dollars(trial.cost)}`}
      </span>
    </div>
  </>
);

/** Opens on the first trial that failed. */
export function Verdict({ pin, verdict, edit }: { pin: Pin; verdict: Api["Verdict"]; edit?: Api["Edit"] }) {
  const { trials, passRate, interval } = verdict;
  const [chosen, setChosen] = useState<number>();
  const trial = trials[chosen ?? trials.findIndex((candidate) => !candidate.ok)] ?? trials[0];
  const edits = [edit?.system && "another system prompt", edit?.model, edit?.provider].filter(Boolean);
  return (
    <div className="verdict stack">
      {edits.length > 0 && <p className="muted">Ran with {edits.join(", ")}.</p>}
      <Notes notes={verdict.notes} />
      {trials.length > 1 && (
        <div className="row wrap trials">
          <span>
            Pass rate <strong>{percent(passRate)}</strong>{" "}
            <span className="muted">(95% interval {interval.map(percent).join(" to ")})</span>
          </span>
          {trials.map((candidate, at) => (
            <button
              key={at}
              type="button"
              className={`status ${candidate.ok ? "complete" : "error"}`}
              aria-label={`Trial ${at + 1}, ${candidate.ok ? "passed" : "failed"}`}
              aria-pressed={candidate === trial}
              onClick={() => setChosen(at)}
            >
              {at + 1}
            </button>
          ))}
        </div>
      )}
      {trial && <Trial key={trial.candidate} pin={pin} trial={trial} />}
    </div>
  );
}
