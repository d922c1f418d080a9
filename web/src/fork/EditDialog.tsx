import { useRef, useState } from "react";
import { fetchEditable, useDemo, useFork, useReplay } from "../api/hooks";
import { useLive } from "../api/live";
import type { Api, Summary } from "../api/types";
import { Dialog, Problem } from "../components/Dialog";
import { Checkbox, Input, KeyInput, ProviderSelect, Select, TextArea } from "../components/Fields";
import { checkKey } from "../components/forms";
import { count } from "../format";
import { ancestry, childrenOf } from "../graph/layout";
import { type Editable, editablesOf, editsOf } from "./edits";
import { ForkOutcome, ReplayOutcome } from "./Outcomes";

const MAX_LEAVES = 50;

// Outlives the dialog but not the page, and is offered again only to the provider that it was typed for.
const typedKeys = new Map<string, string>();

function TextField({ editable: { field, label, text, isNew } }: { editable: Editable }) {
  const [opened, setOpened] = useState(isNew);
  const rows = Math.min(8, Math.max(2, text.split("\n").length, Math.ceil(text.length / 80)));
  return (
    <details open={isNew} onToggle={() => setOpened(true)}>
      <summary className="line">
        {label} {!isNew && <span className="muted">{text.slice(0, 100)}</span>}
      </summary>
      {opened && <textarea name={field} aria-label={label} defaultValue={text} rows={rows} />}
    </details>
  );
}

function LeafChoice({ nodes, from }: { nodes: Summary[]; from: string }) {
  const children = childrenOf(nodes);
  const leaves = nodes.filter((node) => !children.has(node.id)).slice(-MAX_LEAVES);
  return (
    <Select label="Replay up to" name="leaf">
      <option value="">The newest that a program sent</option>
      {leaves
        .filter((leaf) => ancestry(nodes, leaf.id).some((node) => node.id === from))
        .map((leaf) => (
          <option key={leaf.id} value={leaf.id}>
            {leaf.tags[0] ?? leaf.id.slice(0, 7)}: {leaf.reply.slice(0, 40)}
          </option>
        ))}
    </Select>
  );
}

type Props = { mode: "fork" | "replay"; seen: Api["Inspection"]; nodes: Summary[]; onClose: () => void };

export function EditDialog({ mode, seen, nodes, onClose }: Props) {
  // The form keeps the attempt that it opened on, though sending adds others.
  const [{ node, editables }] = useState(() => ({ node: seen.node, editables: editablesOf(seen) }));
  const ref = `${node.id}@${node.meta.number}`;
  const edited = useRef(false);
  const ollamaModel = useDemo().data?.ollamaModel;
  const [provider, setProvider] = useState("");
  const [models, setModels] = useState("");
  const [key, setKey] = useState(typedKeys.get(node.meta.upstream) ?? "");
  const [raw, setRaw] = useState<string>();
  const [problem, setProblem] = useState<string>();
  const [nodesBefore, setNodesBefore] = useState(0);
  const [fork, replay] = [useFork(key), useReplay(key)];
  const mutation = mode === "fork" ? fork : replay;
  const { inFlight } = useLive();

  function chooseProvider(name: string) {
    setProvider(name);
    setKey(typedKeys.get(name || node.meta.upstream) ?? "");
    if (name === "ollama" && ollamaModel) setModels(ollamaModel);
    else if (models === ollamaModel) setModels("");
  }

  function send(form: FormData) {
    typedKeys.set(provider || node.meta.upstream, key);
    setProblem(undefined);
    setNodesBefore(nodes.length);
    try {
      checkKey(key);
      const edits = editsOf(form, editables, mode === "fork");
      const leafId = String(form.get("leaf") ?? "") || null;
      if (mode === "fork") fork.mutate({ ref, edits, samples: Number(form.get("samples")) });
      else replay.mutate({ ...edits[0], fromNodeId: node.id, leafId, ignoreArgs: form.has("ignoreArgs") });
    } catch (error) {
      setProblem((error as Error).message);
    }
  }

  const mayDiscard = () => !edited.current || window.confirm("Discard your changes to the request?");

  function toggleRaw() {
    if (!mayDiscard()) return;
    edited.current = false;
    if (raw !== undefined) return setRaw(undefined);
    fetchEditable(ref).then(
      (request) => setRaw(JSON.stringify(request, null, 2)),
      (error) => setProblem(error.message),
    );
  }

  return (
    <Dialog
      title={mode === "fork" ? "Fork" : "Replay from"}
      subject={node.id}
      purpose={
        mode === "fork" ? "Send this call again, changed." : "Send this call and those after it again. No tool runs."
      }
      focus="hints"
      mayCancel={() => Boolean(mutation.data) || mayDiscard()}
      onSubmit={send}
      onClose={onClose}
    >
      {mutation.data && (
        <div className="scroll stack" aria-live="polite">
          {mode === "fork"
            ? fork.data && <ForkOutcome fork={fork.data} source={ref} />
            : replay.data && <ReplayOutcome replay={replay.data} />}
        </div>
      )}
      <div className="fields" hidden={Boolean(mutation.data)}>
        <div
          className="scroll stack"
          onInput={() => {
            edited.current = true;
          }}
        >
          {raw === undefined ? (
            editables.map((editable, at) => <TextField key={at} editable={editable} />)
          ) : (
            <textarea className="mono grow" name="request" aria-label="Request JSON" defaultValue={raw} rows={22} />
          )}
        </div>
        <div className="scroll stack">
          <TextArea
            label={mode === "fork" ? "Hints, one branch for each line" : "Hint"}
            name="hints"
            rows={3}
            placeholder="An instruction added at the end"
          />
          <Input
            label={mode === "fork" ? "Models, separated by commas" : "Model"}
            name="models"
            placeholder={node.meta.model ?? ""}
            value={models}
            onChange={(event) => setModels(event.target.value)}
          />
          <ProviderSelect
            label="Provider"
            name="provider"
            unset="As recorded"
            value={provider}
            onChange={(event) => chooseProvider(event.target.value)}
          />
          <TextArea label="Parameters" name="set" className="mono" placeholder="temperature=0" />
          {mode === "fork" ? (
            <Input
              label="Samples of each branch"
              name="samples"
              type="number"
              min={1}
              max={100}
              defaultValue={1}
              required
            />
          ) : (
            <>
              <LeafChoice nodes={nodes} from={node.id} />
              <Checkbox label="Pair tool calls by name alone" name="ignoreArgs" />
            </>
          )}
          <KeyInput value={key} onChange={(event) => setKey(event.target.value)} />
        </div>
      </div>
      <footer className="bar">
        {mutation.data ? (
          <button type="button" onClick={() => mutation.reset()}>
            Change and send again
          </button>
        ) : (
          <button type="button" onClick={toggleRaw}>
            {raw === undefined ? "Edit as JSON" : "Back to the form"}
          </button>
        )}
        <Problem>{problem ?? mutation.error?.message}</Problem>
        {mutation.isPending && (
          <span className="status streaming" role="status">
            {count(nodes.length - nodesBefore, "call")} done, {inFlight.length} streaming
          </span>
        )}
        {!mutation.data && (
          <button type="submit" className="primary" disabled={mutation.isPending}>
            Send
          </button>
        )}
      </footer>
    </Dialog>
  );
}
