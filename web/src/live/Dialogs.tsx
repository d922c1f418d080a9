import type { ReactNode } from "react";
import { Confirm, Dialog, Problem } from "../components/Dialog";
import { useDraftFields } from "../components/drafts";
import { Checkbox, Input, TextArea } from "../components/Fields";
import { readerOf } from "../components/forms";
import { Pending } from "../components/States";
import { count } from "../format";
import { DiffDialog } from "./DiffDialog";
import { useBranching, useHinting, useKeeping, useKilling, useLog, useRemoval, useSpawning } from "./hooks";
import type { Action, Subject } from "./Parts";

type Props = Subject & { onClose: () => void };

type Asking = Props & {
  verb: string;
  focus?: string;
  change: { isPending: boolean; error: Error | null };
  onSubmit: (form: FormData) => void;
  children: ReactNode;
};

const Ask = ({ verb, name, focus = "send", change, onSubmit, onClose, children }: Asking) => (
  <Dialog small title={verb} subject={name} focus={focus} onSubmit={onSubmit} onClose={onClose}>
    <div className="scroll stack">
      {children}
      <Problem>{change.error?.message}</Problem>
    </div>
    <footer className="bar">
      <span className="grow muted">{change.isPending && "Waiting…"}</span>
      <button type="button" onClick={onClose}>
        Cancel
      </button>
      <button type="submit" name="send" className="primary" disabled={change.isPending}>
        {verb}
      </button>
    </footer>
  </Dialog>
);

/** A dialog's fields, which are kept until they have been sent. */
function useTyped(name: string, onClose: () => void) {
  const { field, clear } = useDraftFields(name);
  function onSuccess() {
    clear();
    onClose();
  }
  return { field, onSuccess };
}

function Branch(props: Props & { onSnapshot: (id: string) => void }) {
  const change = useBranching(props.id);
  function onSuccess({ id }: { id: string }) {
    props.onSnapshot(id);
    props.onClose();
  }
  return (
    <Ask {...props} verb="Branch" change={change} onSubmit={() => change.mutate({}, { onSuccess })}>
      <p>This waits up to a minute for its next safe point, and takes a snapshot to spawn from. The agent goes on.</p>
    </Ask>
  );
}

function Spawn(props: Props) {
  const change = useSpawning(props.id);
  const { field, onSuccess } = useTyped(`spawn/${props.id}`, props.onClose);
  function submit(form: FormData) {
    const { read, lines } = readerOf(form);
    const copies = Number(read("copies"));
    change.mutate({ lines: lines("hints"), count: copies > 1 ? copies : undefined }, { onSuccess });
  }
  return (
    <Ask {...props} verb="Spawn" focus="hints" change={change} onSubmit={submit}>
      <TextArea
        label="Hints, one NAME=HINT on each line"
        {...field("hints")}
        rows={4}
        placeholder={"thorough=Check everything.\nminimal=Be brief."}
      />
      <Input label="Copies of each" {...field("copies", "1")} type="number" min={1} max={1000} required />
      <p className="muted">Without a hint, the children go on as they were. Each makes real calls.</p>
    </Ask>
  );
}

function Hint(props: Props) {
  const change = useHinting(props.id);
  const { field, onSuccess } = useTyped(`hint/${props.id}`, props.onClose);
  const submit = (form: FormData) => change.mutate({ text: readerOf(form).read("hint").trim() }, { onSuccess });
  return (
    <Ask {...props} verb="Hint" focus="hint" change={change} onSubmit={submit}>
      <TextArea label="Its hint, from its next call on" rows={4} {...field("hint", props.hint ?? "")} />
    </Ask>
  );
}

function Keep(props: Props) {
  const change = useKeeping(props.id);
  if (change.data) {
    return (
      <Dialog small title="Kept" subject={props.name} onSubmit={props.onClose} onClose={props.onClose}>
        <div className="scroll">
          <p className="notice good" role="status">
            Copied {count(change.data.changed.length, "change")} to <code>{change.data.workspace}</code>.
          </p>
        </div>
      </Dialog>
    );
  }
  return (
    <Ask {...props} verb="Keep" change={change} onSubmit={(form) => change.mutate({ force: form.has("force") })}>
      <p>This copies its changes into the real workspace. If a file has changed there too, nothing is copied.</p>
      {props.running && (
        <p className="notice">It is still running, so its files can only be taken by force, as they are now.</p>
      )}
      <Checkbox
        name="force"
        label="Force: overwrite such files, even if it is still running"
        required={props.running}
      />
    </Ask>
  );
}

function Kill({ id, name, onClose }: Props) {
  const change = useKilling(id);
  const confirm = () => change.mutate(undefined, { onSuccess: onClose });
  return (
    <Confirm verb="Kill" subject={name} change={change} onConfirm={confirm} onClose={onClose}>
      This stops its process. Its calls, files and snapshots stay.
    </Confirm>
  );
}

const REMOVALS = {
  agent: "This stops it and all that was spawned from it, and deletes their files. Keep the ones you want first.",
  snapshot: "This ends the snapshot and its children, and deletes their files. Keep the ones you want first.",
  results: "This deletes its results folder, with the files that Diff and Keep need.",
};

type Removing = Props & { what: keyof typeof REMOVALS; onSnapshot: (id: string) => void };

function Remove({ id, name, what, onSnapshot, onClose }: Removing) {
  const change = useRemoval(id);
  function onSuccess() {
    if (what === "results") onSnapshot("");
    onClose();
  }
  const confirm = () => change.mutate(undefined, { onSuccess });
  return (
    <Confirm verb="Remove" subject={name} change={change} onConfirm={confirm} onClose={onClose}>
      {REMOVALS[what]} The calls stay in the history.
    </Confirm>
  );
}

function Log({ id, name, onClose }: Props) {
  const query = useLog(id);
  return (
    <Dialog title="Log" subject={name} onSubmit={onClose} onClose={onClose}>
      <div className="scroll agent-log">
        {query.data ? (
          <pre>{query.data.log || "The log is empty. An agent that was started in a terminal printed there."}</pre>
        ) : (
          <Pending query={query} />
        )}
      </div>
    </Dialog>
  );
}

const PLAIN = { Spawn, Hint, Keep, Kill, Log };

type Opened = { action: Action; onSnapshot: (id: string) => void; onClose: () => void };

export function ActionDialog({ action, onSnapshot, onClose }: Opened) {
  if (action.verb === "Diff") return <DiffDialog {...action} onClose={onClose} />;
  if (action.verb === "Remove") return <Remove {...action} onSnapshot={onSnapshot} onClose={onClose} />;
  if (action.verb === "Branch") return <Branch {...action} onSnapshot={onSnapshot} onClose={onClose} />;
  const Plain = PLAIN[action.verb];
  return <Plain {...action} onClose={onClose} />;
}
