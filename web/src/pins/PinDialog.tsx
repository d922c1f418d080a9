import { useRef, useState } from "react";
import { Link } from "wouter";
import type { Api, Summary } from "../api/types";
import { Dialog, Problem } from "../components/Dialog";
import { Checkbox, Input, ProviderSelect, Select, TextArea } from "../components/Fields";
import { Notes } from "../components/States";
import { LongText } from "../components/Text";
import { callAsLine, pinningOf } from "./assertions";
import { KINDS, type Kind, usePinning, usePins } from "./hooks";
import { Assertions, Route } from "./Parts";
import "./pins.css";

const PURPOSES = {
  case: "Test this one answer.",
  trajectory: "Test the route of tool calls that ends here.",
};
const SHARE = { type: "number", min: 0, max: 1, step: "any", required: true };
const EACH_LINE = "One on each line";

const CaseFields = ({ turn }: { turn: Api["Turn"] }) => (
  <>
    {(turn.text || turn.refusal) && (
      <div className="pinned-answer">
        <LongText text={turn.text || turn.refusal} />
      </div>
    )}
    <div className="columns">
      <TextArea label="Contains" name="contains" placeholder={`${EACH_LINE}, in any case`} />
      <TextArea label="Does not contain" name="notContains" placeholder={`${EACH_LINE}, in any case`} />
      <TextArea label="Matches regex" name="regex" className="mono" rows={1} placeholder={EACH_LINE} />
      <Input label="Similarity to this answer, 0 for any" name="similarity" defaultValue={0.3} {...SHARE} />
    </div>
    <TextArea
      label="Calls tools"
      name="called"
      className="mono"
      placeholder='name or name:{"argument": "value"}, one on each line'
      rows={Math.min(6, turn.toolCalls.length + 1)}
      defaultValue={turn.toolCalls.map(callAsLine).join("\n")}
    />
    <Checkbox label="No other tool call" name="exact" />
    <TextArea label="JSON schema" name="schema" className="mono" placeholder='{"type": "object"}' />
  </>
);

function TrajectoryFields({ path }: { path: Pick<Summary, "id" | "tools" | "reply">[] }) {
  const [start, setStart] = useState("");
  const first = path.findIndex((step) => step.id === start);
  return (
    <>
      <div className="pinned-answer">
        <Route route={path.slice(Math.max(0, first)).map((step) => step.tools)} />
      </div>
      <Select label="From" name="start" value={start} onChange={(event) => setStart(event.target.value)}>
        {path.map((step, at) => (
          <option key={step.id} value={at ? step.id : ""}>
            {at ? `Step ${at + 1}` : "The root"}: {step.tools.join(", ") || step.reply.slice(0, 60)}
          </option>
        ))}
      </Select>
      <Select label="Sequence" name="sequence">
        <option value="exact">Exact: every step makes these calls</option>
        <option value="subsequence">Subsequence: these calls in order, with any between</option>
        <option value="none">None: any route to the last answer</option>
      </Select>
      <Checkbox label="Ignore arguments" name="ignoreArgs" />
      <TextArea label="Order of tools" name="before" className="mono" placeholder="before,after on each line" />
    </>
  );
}

type Props = { node: Api["Node"]; lineage: Summary[]; onClose: () => void };

export function PinDialog({ node: shown, lineage, onClose }: Props) {
  // The form keeps the attempt that it opened on, though others may arrive.
  const [node] = useState(shown);
  const [kind, setKind] = useState<Kind>("case");
  const [name, setName] = useState("");
  const [problem, setProblem] = useState<string>();
  const edited = useRef(false);
  const pinning = usePinning();
  const taken = usePins(kind).data?.items.some((pin) => pin.name === name.trim());
  const last = { id: node.id, tools: node.turn.toolCalls.map((call) => call.name), reply: node.turn.text };

  function pin(form: FormData) {
    setProblem(undefined);
    try {
      pinning.mutate(pinningOf(form, kind, `${node.id}@${node.meta.number}`));
    } catch (error) {
      setProblem((error as Error).message);
    }
  }

  const pinned = pinning.data;
  return (
    <Dialog
      title="Pin"
      subject={node.id}
      purpose={PURPOSES[kind]}
      focus="name"
      mayCancel={() => Boolean(pinned) || !edited.current || window.confirm("Discard this test?")}
      onSubmit={pin}
      onClose={onClose}
    >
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
      <div
        className="fields"
        hidden={Boolean(pinned)}
        onInput={() => {
          edited.current = true;
        }}
      >
        <div className="scroll stack">
          <nav className="tabs" aria-label="Kind of test">
            {KINDS.map((choice) => (
              <button key={choice} type="button" aria-pressed={kind === choice} onClick={() => setKind(choice)}>
                As a {choice}
              </button>
            ))}
          </nav>
          {KINDS.map((choice) => (
            <fieldset key={choice} className="stack" hidden={kind !== choice} disabled={kind !== choice}>
              {choice === "case" ? (
                <CaseFields turn={node.turn} />
              ) : (
                <TrajectoryFields path={[...lineage.slice(0, -1), last]} />
              )}
            </fieldset>
          ))}
        </div>
        <div className="scroll stack">
          <Input label="Name" name="name" required value={name} onChange={(event) => setName(event.target.value)} />
          {taken && <p className="notice">A {kind} has this name. Pinning replaces it.</p>}
          <TextArea label="Never calls" name="notCalled" className="mono" placeholder="One tool on each line" />
          <TextArea label="Judge's rubric" name="rubric" rows={3} placeholder="With one, a model scores the answer" />
          <Input label="Score needed" name="threshold" defaultValue={0.7} {...SHARE} />
          <Input label="Judge's model" name="judgeModel" placeholder={node.meta.model ?? ""} />
          <ProviderSelect label="Judge's provider" name="judgeProvider" unset="As recorded" />
        </div>
      </div>
      <footer className="bar">
        {pinned && (
          <button type="button" onClick={() => pinning.reset()}>
            Change and pin again
          </button>
        )}
        <Problem>{problem ?? pinning.error?.message}</Problem>
        {pinned ? (
          <Link className="button" href="/tests">
            Open the tests
          </Link>
        ) : (
          <button type="submit" className="primary" disabled={pinning.isPending}>
            {taken ? "Replace" : "Pin"}
          </button>
        )}
      </footer>
    </Dialog>
  );
}
