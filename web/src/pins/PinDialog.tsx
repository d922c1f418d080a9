import { useState } from "react";
import { Link } from "wouter";
import { refOf, shownRef } from "../api/refs";
import type { Api } from "../api/types";
import { Dialog, Problem } from "../components/Dialog";
import type { DraftFields } from "../components/drafts";
import { Checkbox, Input, ProviderSelect, Select, TextArea } from "../components/Fields";
import { RoleButton } from "../components/RoleButton";
import { Notes } from "../components/States";
import { GapNotice, LackingModel, LackingTools } from "../gaps/Gaps";
import { lacks } from "../gaps/mark";
import { pinningOf, startingTexts } from "./assertions";
import { KINDS, type Kind, rowsOf, useBoard, usePathTo, usePinning } from "./hooks";
import { Assertions, Route, TurnContent } from "./Parts";
import { startFromTest, usePinDraft } from "./pinDraft";
import "./pins.css";

const PURPOSES = {
  case: "Test this one answer.",
  trajectory: "Test the route of tool calls that ends here.",
};
const SHARE = { type: "number", min: 0, max: 1, step: "any", required: true };
const EACH_LINE = "One on each line";

/** Gives a control its name, its value and its handler. */
type Bindings = Pick<DraftFields, "field" | "checkbox">;

const CaseFields = ({ turn, field, checkbox }: Bindings & { turn: Api["Turn"] }) => (
  <>
    <section className="pinned-answer stack" aria-label="What is pinned">
      <TurnContent turn={turn} />
    </section>
    <div className="columns">
      <TextArea label="Contains" placeholder={`${EACH_LINE}, in any case`} {...field("contains")} />
      <TextArea label="Does not contain" placeholder={`${EACH_LINE}, in any case`} {...field("notContains")} />
      <TextArea label="Matches regex" className="mono" rows={1} placeholder={EACH_LINE} {...field("regex")} />
      <Input label="Similarity to this answer, 0 for any" {...SHARE} {...field("similarity")} />
    </div>
    <TextArea
      label="Calls tools"
      className="mono"
      placeholder='name or name:{"argument": "value"}, one on each line'
      rows={Math.min(6, turn.toolCalls.length + 1)}
      {...field("called")}
    />
    <Checkbox label="No other tool call" {...checkbox("exact")} />
    <TextArea label="JSON schema" className="mono" placeholder='{"type": "object"}' {...field("schema")} />
  </>
);

type TrajectoryProps = Bindings & { turn: Api["Turn"]; path: Api["PathStep"][]; chosen: Api["PathStep"][] };

const TrajectoryFields = ({ turn, path, chosen, field, checkbox }: TrajectoryProps) => (
  <>
    <section className="pinned-answer stack" aria-label="What is pinned">
      <Route route={chosen.map((step) => step.tools)} />
      <TurnContent turn={turn} />
    </section>
    <Select label="From" {...field("steps")} value={chosen.length}>
      {path.map((step, at) => (
        <option key={step.ref} value={path.length - at}>
          {at ? `Step ${at + 1}` : "The root"}: {step.tools.join(", ") || step.reply}
          {step.complete ? "" : " (no complete answer)"}
        </option>
      ))}
    </Select>
    <Select label="Sequence" {...field("sequence")}>
      <option value="exact">Exact: every step makes these calls</option>
      <option value="subsequence">Subsequence: these calls in order, with any between</option>
      <option value="none">None: any route to the last answer</option>
    </Select>
    <Checkbox label="Ignore arguments" {...checkbox("ignoreArgs")} />
    <Checkbox label="Answer a call that has no recorded result with an error" {...checkbox("stubMissing")} />
    <TextArea label="Order of tools" className="mono" placeholder="before,after on each line" {...field("before")} />
  </>
);

type Props = { node: Api["Node"]; onClose: () => void };

export function PinDialog({ node: shown, onClose }: Props) {
  // The form keeps the attempt that it opened on, though others may arrive.
  const [node] = useState(shown);
  const ref = shownRef(node);
  const mark = node.meta.reconstructed;
  const draft = usePinDraft(ref);
  const [problem, setProblem] = useState<string>();
  const pinning = usePinning();
  const board = useBoard();
  const { data: path = [], error: pathError } = usePathTo(ref);

  const kind = (draft.typed.kind ?? "case") as Kind;
  const name = draft.typed.name?.trim();
  const earlier = rowsOf(board.data).find((row) => row.pin.kind === kind && row.pin.name === name);
  const chosen = path.slice(-Number(draft.typed.steps ?? path.length));
  const starting = startingTexts(earlier, node.turn);
  const field = (named: string) => draft.field(named, starting[named]);
  const checkbox = (named: string) => draft.checkbox(named, starting[named] === "on");
  // Until the tests are known, pinning could replace one unseen.
  const isReady = board.isFetchedAfterMount && board.data && (kind === "case" || chosen.length > 0);

  function pin(form: FormData) {
    setProblem(undefined);
    try {
      const start = chosen[0] && refOf(chosen[0]);
      pinning.mutate(pinningOf(form, { kind, ref, start, earlier }), { onSuccess: draft.clear });
    } catch (error) {
      setProblem((error as Error).message);
    }
  }

  function reopen(test: Api["Pin"]) {
    startFromTest(ref, test, test.kind === "case" ? path.length : test.route.length);
    pinning.reset();
  }

  const pinned = pinning.data;
  return (
    <Dialog title="Pin" subject={ref} purpose={PURPOSES[kind]} focus="name" onSubmit={pin} onClose={onClose}>
      {pinned && (
        <div className="scroll stack" aria-live="polite">
          <p className="notice good">
            Pinned the {pinned.kind} <strong>{pinned.name}</strong> as <code>{pinned.file}</code> in the store. Commit
            that file.
          </p>
          <Notes notes={pinned.notes} />
          <Assertions pin={pinned} />
        </div>
      )}
      <div className="fields" hidden={Boolean(pinned)}>
        <div className="scroll stack">
          <nav className="tabs" aria-label="Kind of test">
            {KINDS.map((choice) => (
              <button
                key={choice}
                type="button"
                aria-pressed={kind === choice}
                onClick={() => draft.set("kind", choice)}
              >
                As a {choice}
              </button>
            ))}
          </nav>
          {KINDS.map((choice) => (
            <fieldset key={choice} className="stack" hidden={kind !== choice} disabled={kind !== choice}>
              {choice === "case" ? (
                <CaseFields turn={node.turn} field={field} checkbox={checkbox} />
              ) : (
                <TrajectoryFields turn={node.turn} path={path} chosen={chosen} field={field} checkbox={checkbox} />
              )}
            </fieldset>
          ))}
        </div>
        <div className="scroll stack">
          <Input label="Name" required {...field("name")} />
          {earlier && !pinning.isPending && (
            <p className="notice">
              A {kind} has this name. The form starts from its checks, and pinning replaces its baseline.
              {earlier.assertions?.never && " It still forbids the behaviour that was blamed."}
              {earlier.pin.systemFile && ` It goes on reading its prompt from ${earlier.pin.systemFile}.`}
            </p>
          )}
          {mark && <GapNotice mark={mark} />}
          {lacks(mark, "system") && (
            <Input label="File with its system prompt" placeholder="A path in the project" {...field("systemFile")} />
          )}
          <LackingTools mark={mark} draft={draft} />
          <LackingModel mark={mark} draft={draft} />
          <TextArea label="Never calls" className="mono" placeholder="One tool on each line" {...field("notCalled")} />
          <TextArea
            label="Judge's rubric"
            rows={3}
            placeholder="With one, a model scores the answer"
            {...field("rubric")}
          />
          <Input label="Score needed" {...SHARE} {...field("threshold")} />
          <Input label="Judge's model" placeholder={node.meta.model ?? ""} {...field("judgeModel")} />
          <ProviderSelect label="Judge's provider" unset="As recorded" {...field("judgeProvider")} />
        </div>
      </div>
      <footer className="bar">
        {pinned && (
          <button type="button" onClick={() => reopen(pinned)}>
            Change and pin again
          </button>
        )}
        {!pinned && draft.isTouched && (
          <button type="button" onClick={draft.clear}>
            Start over
          </button>
        )}
        <Problem>{problem ?? (pinning.error ?? pathError ?? board.error)?.message}</Problem>
        {pinned ? (
          <Link className="button" href="/tests">
            Open the tests
          </Link>
        ) : (
          <RoleButton needs="member" type="submit" className="primary" disabled={pinning.isPending || !isReady}>
            {earlier ? "Replace" : "Pin"}
          </RoleButton>
        )}
      </footer>
    </Dialog>
  );
}
