/** One step of a run: what it was asked, the tools that it called, and the start of what came back. */

import { CornerDownRight, FileDiff, SearchCheck } from "lucide-react";
import type { CSSProperties } from "react";
import { Link } from "wouter";
import { refOf, stepUrl } from "../api/refs";
import type { Api } from "../api/types";
import { Status } from "../components/States";
import { answerSource, dollars, duration, number, size, tokens } from "../format";
import { hasServer } from "../standalone/data";
import { ASK, whyUrl } from "../why/address";
import { askAbout, callBehaviour } from "../why/form";

export const indented = (depth: number) => ({ "--depth": depth }) as CSSProperties;

/** What came back from an action as a user's message. After a plain reply, that message is the next step's prompt. */
export const observationOf = (step: Api["RunStep"]) =>
  step.writtenCall || step.calls.length > 0 ? step.observation : null;

export function ChangedPaths({ files, href }: { files: Api["StepFiles"]; href: string }) {
  const more = files.total - files.paths.length;
  return (
    <Link className="changed-paths mono" href={href} title="Changed files">
      <FileDiff /> {files.paths.join(", ")}
      {more > 0 && `, and ${number(more)} more`}
    </Link>
  );
}

const Result = ({ result }: { result: Api["StepResult"] }) => (
  <div className={`row step-result ${result.isError ? "failure" : "muted"}`}>
    <CornerDownRight aria-label={result.isError ? "Error" : "Result"} />
    <span className="line">{result.start || "Empty"}</span>
    <span className="small">{size(result.sizeBytes)}</span>
  </div>
);

function Call({ step, call }: { step: Api["RunStep"]; call: Api["StepCall"] }) {
  const ref = refOf(step);
  return (
    <>
      <div className="row step-call">
        <span className="chip tool">{call.name}</span>
        <span className="line mono grow">{call.arguments}</span>
        {hasServer && (
          <Link
            className="button why-button"
            href={whyUrl(ref, ASK)}
            aria-label={`Why did step ${step.step} call ${call.name}?`}
            onClick={() => askAbout(ref, callBehaviour(call.name, step.calls.length))}
          >
            <SearchCheck /> Why?
          </Link>
        )}
      </div>
      {call.result && <Result result={call.result} />}
    </>
  );
}

/** `showsPrompt` is false when the step's input is a result, which stands under the call that it answers. */
type Props = { step: Api["RunStep"]; files: Api["StepFiles"] | undefined; showsPrompt: boolean };

export function StepRow({ step, files, showsPrompt }: Props) {
  const url = stepUrl(refOf(step));
  const observation = observationOf(step);
  return (
    <tr className={step.depth ? "in-subagent" : undefined} style={indented(step.depth)}>
      <td className="figure">
        <Link className="cover muted" href={url} aria-label={`Step ${step.step}`}>
          {step.step}
        </Link>
      </td>
      <td className="wide">
        {showsPrompt && <div className="step-prompt">{step.prompt || step.id}</div>}
        {step.reply && <div>{step.reply}</div>}
        {step.writtenCall && <div className="mono">{step.writtenCall}</div>}
        {step.calls.map((call, at) => (
          <Call key={at} step={step} call={call} />
        ))}
        {observation && <Result result={observation} />}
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
