import { FileDiff } from "lucide-react";
import { Fragment } from "react";
import { Link } from "wouter";
import { refOf, stepUrl } from "../api/refs";
import type { Api, Summary } from "../api/types";
import { Status } from "../components/States";
import { answerSource, dollars, duration, number, tokens } from "../format";
import { OtherCallRows } from "./OtherCallRows";
import "./runs.css";

function ChangedPaths({ files, href }: { files: Api["StepFiles"]; href: string }) {
  const more = files.total - files.paths.length;
  return (
    <Link className="changed-paths mono" href={href} title="Changed files">
      <FileDiff /> {files.paths.join(", ")}
      {more > 0 && `, and ${number(more)} more`}
    </Link>
  );
}

function StepRow({ step, files }: { step: Summary; files: Api["StepFiles"] | undefined }) {
  const url = stepUrl(refOf(step));
  return (
    <tr>
      <td className="figure muted">{step.step}</td>
      <td className="wide">
        <Link className="cover" href={url}>
          {step.prompt || step.id}
        </Link>
        <div className="muted">
          {step.tools.length > 0 && <span className="chip tool">{step.tools.join(", ")}</span>} {step.reply}
        </div>
        {files && <ChangedPaths files={files} href={`${url}?tab=files`} />}
      </td>
      <td className="capped">{step.model}</td>
      <td className="figure">{tokens(step)}</td>
      <td className="figure">{number(step.cachedTokens)}</td>
      <td className="figure">{dollars(step.cost)}</td>
      <td className="figure">{duration(step.durationMs)}</td>
      <td>
        <Status state={step.state} label={answerSource(step)} />
      </td>
    </tr>
  );
}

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

type Props = {
  run: string;
  steps: Summary[];
  calls: Api["OtherCall"][];
  files: Api["StepFiles"][];
  /** What happened before this step is left out, since its steps are not fetched yet. */
  from: number;
};

/** A run's steps in order, each with the files that it changed and the other calls that followed it. */
export function Timeline({ run, steps, calls, files, from }: Props) {
  const filesByStep = new Map(files.map((changed) => [changed.step, changed]));
  const stepNumbers = [...steps.map((step) => step.step ?? 0), ...calls.map((call) => call.afterStep)];
  const numbers = [...new Set([...stepNumbers, ...filesByStep.keys()])].filter((at) => at >= from);
  const rowsOf = (at: number) => {
    const attempts = steps.filter((step) => (step.step ?? 0) === at);
    if (attempts.length === 0) return <MissingStepRow step={at} files={filesByStep.get(at)} />;
    return attempts.map((step) => <StepRow key={step.ref} step={step} files={filesByStep.get(at)} />);
  };
  return (
    <table className="list timeline">
      <thead>
        <tr>
          <th className="figure">Step</th>
          <th className="wide">Input and reply</th>
          <th>Model</th>
          <th className="figure">Tokens in → out</th>
          <th className="figure">Cached</th>
          <th className="figure">Cost</th>
          <th className="figure">Time</th>
          <th>State</th>
        </tr>
      </thead>
      <tbody>
        {numbers
          .toSorted((a, b) => a - b)
          .map((at) => (
            <Fragment key={at}>
              {rowsOf(at)}
              {calls.map((call) => call.afterStep === at && <OtherCallRows key={call.number} run={run} call={call} />)}
            </Fragment>
          ))}
      </tbody>
    </table>
  );
}
