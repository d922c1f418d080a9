import { useEffect, useMemo, useRef, useState } from "react";
import { useLocation } from "wouter";
import { useDemo } from "../api/hooks";
import { type AttemptRef, shownRef, stepUrl } from "../api/refs";
import type { Api, Summary } from "../api/types";
import { Dialog, Problem } from "../components/Dialog";
import { type DraftFields, useDraftFields } from "../components/drafts";
import { Checkbox, Input, KeyInput, ProviderSelect, Select, TextArea } from "../components/Fields";
import { checkKey } from "../components/forms";
import { RoleButton } from "../components/RoleButton";
import { count } from "../format";
import { GapNotice, LackingTools } from "../gaps/Gaps";
import { lacks } from "../gaps/mark";
import { editablesOf, editsOf, isEdited, leavingOut, titlesOf } from "./edits";
import { fetchRequestText, type Mode, type Outcome, useReplayEnds, useResend } from "./hooks";
import { ForkOutcome, ReplayOutcome } from "./Outcomes";
import { PartialChanges } from "./PartialChanges";
import { Texts } from "./Texts";
import "./fork.css";

// Outlives the dialog but not the page, and is offered again only to the provider that it was typed for.
const typedKeys = new Map<string, string>();

function LeafChoice({ start, draft }: { start: AttemptRef; draft: DraftFields }) {
  const [usual, ...others] = useReplayEnds(start).data ?? [];
  const describe = (end: Summary) => {
    const name = end.tags[0] ?? (end.step ? `Step ${end.step}` : end.id.slice(0, 7));
    return `${name}: ${end.reply.slice(0, 40)}`;
  };
  return (
    <Select label="Replay up to" {...draft.field("leaf")}>
      <option value="">{usual ? describe(usual) : "The newest that a program sent"}</option>
      {others.map((end) => (
        <option key={end.ref} value={end.ref}>
          {describe(end)}
        </option>
      ))}
    </Select>
  );
}

function progressOf({ state, branches, titles, replay }: Outcome) {
  const total = replay?.path.length ?? titles.length;
  const ended = `${Object.keys(branches).length} of ${count(total, "call")} done`;
  if (state === "cancelled") return total ? `Cancelled, with ${ended}` : "Cancelled";
  return total ? ended : "Starting";
}

type Props = { mode: Mode; seen: Api["Inspection"]; onClose: () => void };

export function EditDialog({ mode, seen, onClose }: Props) {
  const { node } = seen;
  const ref = shownRef(node);
  const mark = node.meta.reconstructed;
  const isFork = mode === "fork";
  const editables = useMemo(() => editablesOf(seen), [seen]);
  const draft = useDraftFields(`${mode}/${node.id}`); // A node's attempts share their request.
  const { typed, field } = draft;
  const { outcome, send, cancel, dismiss } = useResend(mode, ref);
  const [, navigate] = useLocation();
  const ollamaModel = useDemo().data?.ollamaModel;
  const keyOwner = typed.provider || node.meta.upstream;
  const [keys, setKeys] = useState(() => new Map(typedKeys));
  const key = keys.get(keyOwner) ?? "";
  const [problem, setProblem] = useState<string>();

  const isSending = outcome?.state === "sending";
  const wasRefused = outcome?.state === "failed" && Object.keys(outcome.branches).length === 0;
  const shown = wasRefused ? undefined : outcome;
  const Shown = isFork ? ForkOutcome : ReplayOutcome;

  // The form and the outcome take each other's place, and the keyboard's focus would be lost with the one that goes.
  const results = useRef<HTMLElement>(null);
  const hints = useRef<HTMLTextAreaElement>(null);
  const showsOutcome = Boolean(shown);
  useEffect(() => (showsOutcome ? results : hints).current?.focus(), [showsOutcome]);

  function typeKey(text: string) {
    typedKeys.set(keyOwner, text);
    setKeys(new Map(typedKeys));
  }

  function chooseProvider(name: string) {
    draft.set("provider", name);
    if (name === "ollama" && ollamaModel) draft.set("models", ollamaModel);
    else if (typed.models === ollamaModel) draft.set("models", "");
  }

  function submit(form: FormData) {
    setProblem(undefined);
    try {
      checkKey(key);
      const edits = editsOf(form, editables, typed, isFork);
      // A resend can change which attempt a bare id shows, and Back must lead to this one.
      navigate(stepUrl(ref) + location.search, { replace: true });
      if (isFork) {
        const samples = Number(form.get("samples"));
        void send({ ref, edits, samples }, key, titlesOf(edits, samples));
      } else {
        const leaf = String(form.get("leaf")) || null;
        void send({ ref, edit: edits[0] ?? {}, leaf, ignoreArgs: form.has("ignoreArgs") }, key, []);
      }
    } catch (error) {
      setProblem((error as Error).message);
    }
  }

  async function toggleJson() {
    try {
      if (typed.request === undefined) draft.set("request", await fetchRequestText(ref));
      draft.set("asJson", typed.asJson ? "" : "on");
    } catch (error) {
      setProblem((error as Error).message);
    }
  }

  function leaveOut(parameter: string) {
    draft.setTyped(leavingOut(parameter, typed));
    dismiss();
  }

  function reset() {
    if (!window.confirm("Discard your changes to the request?")) return;
    draft.clear();
    dismiss();
    setProblem(undefined);
    hints.current?.focus();
  }

  return (
    <Dialog
      title={isFork ? "Fork" : "Replay from"}
      subject={node.attempts.length > 1 ? ref : node.id}
      purpose={isFork ? "Send this call again, changed." : "Send this call and those after it again. No tool runs."}
      focus="hints"
      onSubmit={submit}
      onClose={onClose}
    >
      {shown && (
        <section className="scroll stack outcome" aria-label="Outcome" aria-live="polite" tabIndex={-1} ref={results}>
          <Shown outcome={shown} source={ref} onLeaveOut={isSending ? undefined : leaveOut} />
        </section>
      )}
      <div className="fields" hidden={showsOutcome}>
        <div className="scroll stack">
          {mark && <GapNotice mark={mark}>What you send may differ from what the model saw.</GapNotice>}
          <LackingTools mark={mark} draft={draft} />
          {typed.asJson ? (
            <>
              {editables.some((editable) => isEdited(editable, typed)) && (
                <p className="notice">This JSON is sent in place of the texts that you edited. They are kept.</p>
              )}
              <textarea className="mono grow" aria-label="Request JSON" rows={22} {...field("request")} />
            </>
          ) : (
            <Texts editables={editables} draft={draft} />
          )}
          <PartialChanges draft={draft} offersTools={!lacks(mark, "tools")} />
        </div>
        <div className="scroll stack">
          <TextArea
            label={isFork ? "Hints, one branch for each line" : "Hint"}
            rows={3}
            placeholder="An instruction added at the end"
            ref={hints}
            {...field("hints")}
          />
          <Input
            label={isFork ? "Models, separated by commas" : "Model"}
            placeholder={lacks(mark, "model") ? "The source names none" : (node.meta.model ?? "")}
            {...field("models")}
          />
          <ProviderSelect
            label="Provider"
            unset={node.meta.provider ? "As recorded" : `The default for ${node.dialect}`}
            {...field("provider")}
            onChange={(event) => chooseProvider(event.target.value)}
          />
          <TextArea label="Parameters" className="mono" placeholder="temperature=0" {...field("set")} />
          <Input label="Leave out, separated by commas" className="mono" placeholder="top_p" {...field("unset")} />
          {isFork ? (
            <Input label="Samples of each branch" type="number" min={1} max={100} required {...field("samples", "1")} />
          ) : (
            <>
              <LeafChoice start={ref} draft={draft} />
              <Checkbox label="Pair tool calls by name alone" {...draft.checkbox("ignoreArgs")} />
            </>
          )}
          <KeyInput value={key} onChange={(event) => typeKey(event.target.value)} />
        </div>
      </div>
      {shown ? (
        <footer className="bar" key="outcome">
          <button type="button" onClick={isSending ? cancel : dismiss}>
            {isSending ? "Cancel" : "Change and send again"}
          </button>
          <Problem>{shown.problem}</Problem>
          {shown.state !== "done" && (
            <span className={isSending ? "status streaming" : "muted"} role="status">
              {progressOf(shown)}
            </span>
          )}
        </footer>
      ) : (
        <footer className="bar" key="form">
          <button type="button" onClick={toggleJson}>
            {typed.asJson ? "Back to the form" : "Edit as JSON"}
          </button>
          {draft.isTouched && (
            <button type="button" onClick={reset}>
              Reset
            </button>
          )}
          <Problem>{problem ?? outcome?.problem}</Problem>
          <RoleButton needs="member" type="submit" className="primary">
            Send
          </RoleButton>
        </footer>
      )}
    </Dialog>
  );
}
