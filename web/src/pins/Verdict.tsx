import { Columns2 } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { type AttemptRef, compareStepsUrl, stepUrl } from "../api/refs";
import type { Api } from "../api/types";
import { Notes } from "../components/States";
import { describeCalls, dollars, duration, runUrl } from "../format";
import { Acceptance, type Actions } from "./Acceptance";
import type { Pin } from "./hooks";
import { BesideBaseline, Checks } from "./Parts";

const percent = (share: number) => `${Math.round(100 * share)}%`;

const Trial = ({ pin, trial, actions }: { pin: Pin; trial: Api["Trial"]; actions: Actions }) => (
  <>
    <Checks checks={trial.checks} />
    {trial.stubbed.length > 0 && <p className="notice">Answered with a tool error: {describeCalls(trial.stubbed)}</p>}
    {!trial.ok && <BesideBaseline baseline={trial.baseline} candidate={trial.candidate} pinnedText={pin.baseline} />}
    <div className="row wrap">
      {trial.baseline && trial.candidate && (
        <>
          <Link className="button" href={compareStepsUrl(trial.baseline as AttemptRef, trial.candidate as AttemptRef)}>
            <Columns2 /> Compare with the baseline
          </Link>
          <Link className="button" href={stepUrl(trial.candidate as AttemptRef)}>
            Open in the graph
          </Link>
        </>
      )}
      <span className="muted grow right">
        {duration(trial.durationMs)}
        {trial.cost !== null && ` · ${dollars(trial.cost)}`}
      </span>
    </div>
    <Acceptance pin={pin} trial={trial} actions={actions} />
  </>
);

/** Opens on the first trial that failed. */
export function Verdict({ pin, result, actions }: { pin: Pin; result: Api["BoardResult"]; actions: Actions }) {
  const { verdict } = result.finished;
  const { edit, stubMissing } = result.options;
  const { trials, passRate, interval } = verdict;
  const [chosen, setChosen] = useState<number>();
  const trial = trials[chosen ?? trials.findIndex((candidate) => !candidate.ok)] ?? trials[0];
  const edits = [
    edit?.system && "another system prompt",
    edit?.model,
    edit?.provider,
    stubMissing && "missing tool results stubbed",
  ].filter(Boolean);
  return (
    <div className="verdict stack">
      <p className="muted">
        {edits.length > 0 && `Ran with ${edits.join(", ")}. `}
        <Link href={runUrl(result.finished.run)}>Open the {pin.kind} run</Link>
      </p>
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
      {trial && <Trial key={trial.candidate} pin={pin} trial={trial} actions={actions} />}
    </div>
  );
}
