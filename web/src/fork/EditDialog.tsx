import { X } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { fetchEditable, useDemo, useFork, useHealth, useReplay } from "../api/hooks";
import { useLive } from "../api/live";
import type { Api, Summary } from "../api/types";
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
    <label>
      Replay up to
      <select name="leaf">
        <option value="">The newest that a program sent</option>
        {leaves
          .filter((leaf) => ancestry(nodes, leaf.id).some((node) => node.id === from))
          .map((leaf) => (
            <option key={leaf.id} value={leaf.id}>
              {leaf.tags[0] ?? leaf.id.slice(0, 7)}: {leaf.reply.slice(0, 40)}
            </option>
          ))}
      </select>
    </label>
  );
}

type Props = { mode: "fork" | "replay"; seen: Api["Inspection"]; nodes: Summary[]; onClose: () => void };

export function EditDialog({ mode, seen, nodes, onClose }: Props) {
  // The form keeps the attempt that it opened on, though sending adds others.
  const [{ node, editables }] = useState(() => ({ node: seen.node, editables: editablesOf(seen) }));
  const ref = `${node.id}@${node.meta.number}`;
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => {
    dialog.current?.showModal();
    dialog.current?.querySelector<HTMLElement>("[name=hints]")?.focus();
  }, []);
  const edited = useRef(false);
  const providers = useHealth().data?.providers ?? [];
  const ollamaModel = useDemo().data?.ollamaModel;
  const [provider, setProvider] = useState("");
  const [models, setModels] = useState("");
  const [key, setKey] = useState(typedKeys.get(node.meta.upstream) ?? "");
  const [raw, setRaw] = useState<string>();
  const [problem, setProblem] = useState<string>();
  const [nodesBefore, setNodesBefore] = useState(0);
  const [fork, replay] = [useFork(key), useReplay(key)];
  const sending = mode === "fork" ? fork : replay;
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
      if (/[^ -~]/.test(key)) throw new Error("The key holds a character that no key has. Check how it was copied.");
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

  const title = mode === "fork" ? "Fork" : "Replay from";
  return (
    <dialog
      ref={dialog}
      onClose={onClose}
      onCancel={(event) => sending.data || mayDiscard() || event.preventDefault()}
      aria-label={`${title} ${node.id}`}
    >
      <form
        onSubmit={(event) => {
          event.preventDefault();
          send(new FormData(event.currentTarget));
        }}
      >
        <header className="bar">
          <h2>
            {title} <span className="mono">{node.id}</span>
          </h2>
          <span className="muted grow">
            {mode === "fork"
              ? "Send this call again, changed."
              : "Send this call and those after it again. No tool runs."}
          </span>
          <button type="button" className="quiet" aria-label="Close" onClick={() => dialog.current?.close()}>
            <X />
          </button>
        </header>
        {sending.data && (
          <div className="scroll stack" aria-live="polite">
            {mode === "fork"
              ? fork.data && <ForkOutcome made={fork.data} source={ref} />
              : replay.data && <ReplayOutcome made={replay.data} />}
          </div>
        )}
        <div className="fields" hidden={Boolean(sending.data)}>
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
            <label>
              {mode === "fork" ? "Hints, one branch for each line" : "Hint"}
              <textarea name="hints" rows={3} placeholder="An instruction added at the end" />
            </label>
            <label>
              {mode === "fork" ? "Models, separated by commas" : "Model"}
              <input
                name="models"
                placeholder={node.meta.model ?? ""}
                value={models}
                onChange={(event) => setModels(event.target.value)}
              />
            </label>
            <label>
              Provider
              <select name="provider" value={provider} onChange={(event) => chooseProvider(event.target.value)}>
                <option value="">As recorded</option>
                {providers.map((name) => (
                  <option key={name} value={name}>
                    {name === "ollama" && ollamaModel ? "ollama (running here)" : name}
                  </option>
                ))}
              </select>
            </label>
            <label>
              Parameters
              <textarea name="set" className="mono" rows={2} placeholder="temperature=0" />
            </label>
            {mode === "fork" ? (
              <label>
                Samples of each branch
                <input name="samples" type="number" min={1} max={100} defaultValue={1} required />
              </label>
            ) : (
              <>
                <LeafChoice nodes={nodes} from={node.id} />
                <label className="row">
                  <input type="checkbox" name="ignoreArgs" /> Pair tool calls by name alone
                </label>
              </>
            )}
            <label>
              Key, kept in memory only
              <input
                type="password"
                autoComplete="off"
                placeholder="From the server's environment"
                value={key}
                onChange={(event) => setKey(event.target.value)}
              />
            </label>
          </div>
        </div>
        <footer className="bar">
          {sending.data ? (
            <button type="button" onClick={() => sending.reset()}>
              Change and send again
            </button>
          ) : (
            <button type="button" onClick={toggleRaw}>
              {raw === undefined ? "Edit as JSON" : "Back to the form"}
            </button>
          )}
          <span className="grow failure" role="alert">
            {problem ?? sending.error?.message}
          </span>
          {sending.isPending && (
            <span className="status streaming" role="status">
              {count(nodes.length - nodesBefore, "call")} done, {inFlight.length} streaming
            </span>
          )}
          {!sending.data && (
            <button type="submit" className="primary" disabled={sending.isPending}>
              Send
            </button>
          )}
        </footer>
      </form>
    </dialog>
  );
}
