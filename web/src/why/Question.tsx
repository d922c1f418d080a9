/** The form that names a behaviour, shows what blaming it may cost, and starts the blame. */
import { useId, useState } from "react";
import { shownRef } from "../api/refs";
import type { Api } from "../api/types";
import { type DraftFields, useDraftFields } from "../components/drafts";
import { Checkbox, Input, KeyInput, ProviderSelect, TextArea } from "../components/Fields";
import { checkKey } from "../components/forms";
import { RoleButton } from "../components/RoleButton";
import { count, dollars, number } from "../format";
import { GapNotice, LackingModel, LackingTools } from "../gaps/Gaps";
import { BAD_TOOLS, lacks, type Mark, toolsIn } from "../gaps/mark";
import { useWhyAddress } from "./address";
import { EarlierBlames } from "./EarlierBlames";
import { draftName, optionsOf } from "./form";
import { useEstimate, useStarting } from "./hooks";

// As in the fork form, a key outlives the form but never the page, and is offered only to the same provider.
const typedKeys = new Map<string, string>();

function Estimate({ estimate, hasCostLimit }: { estimate: Api["BlameEstimate"]; hasCostLimit: boolean }) {
  const { calls, maxCalls, cost, maxCost, recorded } = estimate;
  return (
    <>
      <p className="why-clamped">
        <strong>
          About {count(calls, "call")}
          {cost !== null && ` and ${dollars(cost)}`}
        </strong>{" "}
        to find, among {count(estimate.spans, "span")}, why the model {estimate.behaviour}.
      </p>
      <p className="muted">
        They go to {estimate.model ?? "the model"} at {estimate.provider}
        {cost === null && ", whose price is unknown"}. It stops at {count(maxCalls, "call")}
        {maxCost !== null &&
          (hasCostLimit ? ` or ${dollars(maxCost)}` : `, which would cost about ${dollars(maxCost)}`)}
        . No tool runs.
        {recorded > 0 && ` Up to ${number(recorded)} recorded answers are reused.`}
      </p>
    </>
  );
}

/** Narrows a tool's name to one of the recorded calls of that tool. */
function ArgumentChoices({ calls, draft }: { calls: Api["ToolCall"][]; draft: DraftFields }) {
  const withArguments = calls
    .filter((call) => call.name === draft.typed.tool?.trim() && JSON.stringify(call.args).startsWith('{"'))
    .map((call) => JSON.stringify(call.args));
  return [...new Set(withArguments)].map((args) => (
    <button
      key={args}
      type="button"
      className="link why-arguments"
      onClick={() => draft.set("tool", `${draft.typed.tool?.trim()}:${args}`)}
    >
      <span className="line">
        Only with <span className="mono">{args}</span>
      </span>
    </button>
  ));
}

const Gaps = ({ mark, draft }: { mark: Mark; draft: DraftFields }) => (
  <div className="why-fields">
    <GapNotice mark={mark}>A cause can be found only in what is sent.</GapNotice>
    {lacks(mark, "system") && <TextArea label="System prompt that it had" {...draft.field("system")} />}
    <LackingTools mark={mark} draft={draft} />
    <LackingModel mark={mark} draft={draft} />
  </div>
);

export function Question({ seen }: { seen: Api["Inspection"] }) {
  const { node } = seen;
  const ref = shownRef(node);
  const draft = useDraftFields(draftName(ref));
  const { field } = draft;
  const body = { ref, options: optionsOf(draft.typed) };
  const estimate = useEstimate(body);
  const starting = useStarting();
  const { show } = useWhyAddress();
  const toolList = useId();
  const keyOwner = draft.typed.provider || node.meta.upstream;
  const [keys, setKeys] = useState(() => new Map(typedKeys));
  const [keyProblem, setKeyProblem] = useState<string>();
  const key = keys.get(keyOwner) ?? "";
  const mark = node.meta.reconstructed;
  const toolsProblem = toolsIn(draft.typed.tools) === null ? BAD_TOOLS : undefined;
  const mayStart = estimate.isCurrent && !toolsProblem && !starting.isPending;
  const ownTools = node.turn.toolCalls.map((call) => call.name).join(", ");
  const isNamed = Boolean(draft.typed.tool || draft.typed.contains || draft.typed.judge);
  const needsBehaviour = !isNamed && !ownTools;

  function start() {
    setKeyProblem(undefined);
    try {
      checkKey(key);
    } catch (error) {
      return setKeyProblem((error as Error).message);
    }
    if (mayStart) starting.mutate({ body, key }, { onSuccess: (job) => show(job.id) });
  }

  const problem =
    keyProblem ?? toolsProblem ?? (needsBehaviour ? undefined : (estimate.error ?? starting.error)?.message);
  return (
    <form
      className="why-body"
      onSubmit={(event) => {
        event.preventDefault();
        start();
      }}
    >
      <div className="scroll stack">
        <p className="muted">ForkMind sends this request again with parts left out, and counts what the model does.</p>
        <EarlierBlames attempt={ref} />
        {mark && <Gaps mark={mark} draft={draft} />}
        <fieldset className="why-fields">
          <legend>What it did</legend>
          <Input
            label="Called the tool"
            className="mono"
            list={toolList}
            placeholder={isNamed || !ownTools ? "" : `${ownTools}, as recorded`}
            autoFocus={Boolean(ownTools) && !draft.typed.contains}
            {...field("tool")}
          />
          <ArgumentChoices calls={node.turn.toolCalls} draft={draft} />
          <TextArea
            label="Said"
            rows={1}
            placeholder="A few words of the reply"
            autoFocus={!ownTools || Boolean(draft.typed.contains)}
            {...field("contains")}
          />
        </fieldset>
        <fieldset className="why-fields">
          <legend>
            What it should have done <span className="muted">Optional. It helps to tell the cause from the task.</span>
          </legend>
          <div className="columns">
            <Input label="Call instead" className="mono" list={toolList} {...field("insteadTool")} />
            <Input label="Say instead" {...field("insteadContains")} />
          </div>
        </fieldset>
        <fieldset className="why-fields">
          <legend>Limits</legend>
          <div className="columns">
            <Input
              label="Call limit"
              type="number"
              min={0}
              placeholder={String(estimate.data?.maxCalls ?? "")}
              {...field("maxCalls")}
            />
            <Input
              label="Cost limit, in dollars"
              type="number"
              min={0}
              step="any"
              placeholder="None"
              {...field("maxCost")}
            />
          </div>
        </fieldset>
        <details>
          <summary>Key, model, judge and a fix to try</summary>
          <div className="why-fields">
            <KeyInput value={key} onChange={(event) => setKeys(new Map(typedKeys.set(keyOwner, event.target.value)))} />
            <div className="columns">
              {!lacks(mark, "model") && <Input label="Model" placeholder="As recorded" {...field("model")} />}
              <ProviderSelect label="Provider" unset="As recorded" {...field("provider")} />
            </div>
            <TextArea label="What it did, for a judge" placeholder="It promises a refund." {...field("judge")} />
            <TextArea label="A hint to try as a fix" {...field("tryHint")} />
            <Checkbox label="Reuse no recorded answer" {...draft.checkbox("fresh")} />
          </div>
        </details>
        <datalist id={toolList}>
          {seen.tools.map((tool, at) => (
            <option key={at} value={tool.name} />
          ))}
        </datalist>
      </div>
      <footer>
        <div role="status" aria-label="Estimate">
          {needsBehaviour ? (
            <p className="muted">Select some words of the reply, or type them under Said.</p>
          ) : (
            !estimate.error &&
            (estimate.data ? (
              <Estimate estimate={estimate.data} hasCostLimit={body.options.maxCost !== undefined} />
            ) : (
              "Estimating…"
            ))
          )}
        </div>
        {problem && (
          <p className="failure" role="alert">
            {problem}
          </p>
        )}
        <RoleButton needs="member" type="submit" className="primary" aria-disabled={!mayStart}>
          Find the cause
        </RoleButton>
      </footer>
    </form>
  );
}
