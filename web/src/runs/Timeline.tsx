import { ChevronDown, ChevronRight } from "lucide-react";
import { Fragment, type ReactNode, useState } from "react";
import type { Api } from "../api/types";
import { count } from "../format";
import { OtherCallRows } from "./OtherCallRows";
import { ChangedPaths, indented, observationOf, StepRow } from "./StepRow";
import "./runs.css";

type Step = Api["RunStep"];

/** Stands for the time before the first step, or for a step that is under way or was removed. */
const MissingStepRow = ({ step, files }: { step: number; files: Api["StepFiles"] | undefined }) => (
  <tr>
    <td className="figure muted">{step || ""}</td>
    <td className="wide" colSpan={7}>
      <div className="muted">{step ? "This step is not in the store" : "Before the first step"}</div>
      {files && <ChangedPaths files={files} href="?tab=files" />}
    </td>
  </tr>
);

/** The rows of a subagent's conversation, under a row that names its call and folds them. */
function Subagent({ caller, steps, children }: { caller: Step; steps: Step[]; children: ReactNode }) {
  const [isOpen, setOpen] = useState(true);
  const call = caller.calls[steps[0]?.startedBy?.call ?? -1];
  return (
    <>
      <tr className="in-subagent subagent" style={indented(caller.depth + 1)}>
        <td />
        <td className="wide" colSpan={7}>
          <button type="button" className="link" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
            {isOpen ? <ChevronDown /> : <ChevronRight />} Subagent, {count(steps.length, "step")}
            <span className="line muted">
              started by step {caller.step}
              {call && `: ${call.name} ${call.arguments}`}
            </span>
          </button>
        </td>
      </tr>
      {isOpen && children}
    </>
  );
}

/** Each subagent's steps, by the step that started it. They are in the order of that step's calls. */
function subagentsByCaller(steps: Step[]) {
  const conversations = Map.groupBy(
    steps.filter((step) => step.startedBy),
    (step) => step.conversation,
  );
  const callOf = (conversation: Step[]) => conversation[0]?.startedBy?.call ?? 0;
  const inOrder = [...conversations.values()].toSorted((a, b) => callOf(a) - callOf(b));
  return Map.groupBy(inOrder, (conversation) => conversation[0]?.startedBy?.step);
}

type Props = {
  run: string;
  steps: Step[];
  calls: Api["OtherCall"][];
  files: Api["StepFiles"][];
  /** What happened after this step is left out, since its steps are not fetched yet. */
  until: number;
};

/** A run's steps in order, each with its changed files, the other calls that followed it, and its subagents. */
export function Timeline({ run, steps, calls, files, until }: Props) {
  const filesByStep = new Map(files.map((changed) => [changed.step, changed]));
  const stepsByNumber = Map.groupBy(steps, (step) => step.step);
  const subagents = subagentsByCaller(steps);
  const results = steps.flatMap((step) => [observationOf(step), ...step.calls.map((call) => call.result)]);
  const sendingResults = new Set(results.map((result) => result?.step));
  const numbers = new Set([...stepsByNumber.keys(), ...calls.map((call) => call.afterStep), ...filesByStep.keys()]);
  const topLevel = [...numbers].filter((at) => at <= until && !stepsByNumber.get(at)?.[0]?.startedBy);

  function rowsOf(at: number): ReactNode {
    const attempts = stepsByNumber.get(at) ?? [];
    const [step] = attempts;
    return (
      <Fragment key={at}>
        {step ? (
          attempts.map((attempt) => (
            <StepRow
              key={attempt.ref}
              step={attempt}
              files={filesByStep.get(at)}
              showsPrompt={!sendingResults.has(at)}
            />
          ))
        ) : (
          <MissingStepRow step={at} files={filesByStep.get(at)} />
        )}
        {calls.map((call) => call.afterStep === at && <OtherCallRows key={call.number} run={run} call={call} />)}
        {step &&
          subagents.get(at)?.map((conversation) => (
            <Subagent key={conversation[0]?.step} caller={step} steps={conversation}>
              {conversation.map((inner) => rowsOf(inner.step))}
            </Subagent>
          ))}
      </Fragment>
    );
  }
  return (
    <table className="list timeline">
      <thead>
        <tr>
          <th className="figure">Step</th>
          <th className="wide">Reply, calls and results</th>
          <th>Model</th>
          <th className="figure">Tokens in → out</th>
          <th className="figure">Cached</th>
          <th className="figure">Cost</th>
          <th className="figure">Time</th>
          <th>State</th>
        </tr>
      </thead>
      <tbody>{topLevel.toSorted((a, b) => a - b).map(rowsOf)}</tbody>
    </table>
  );
}
