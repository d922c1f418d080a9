import type { ClipboardEvent } from "react";
import { ApiError } from "../api/client";
import { Dialog, Problem } from "../components/Dialog";
import { clearDraft } from "../components/drafts";
import { Input, TextArea } from "../components/Fields";
import { Notes } from "../components/States";
import { change } from "./chatState";
import { Drafter, sourceDraftName } from "./Drafter";
import { draftOf, type Field, formOf, formOn, LISTS, labelOf, NO_PARENT, takenIn, titleOf, unindented } from "./fields";
import { type Session, type SpaceView, useDrafting, useSaving, useSessionContext } from "./hooks";
import { useCheckpointForm } from "./useCheckpointForm";
import "./checkpoints.css";

type Props = { session: Session; space: SpaceView; onClose: () => void };

/** An edited form keeps the parent and the turns that it was begun on, and keeps its input when closed. */
export function CheckpointDialog({ session, space, onClose }: Props) {
  // It names no provider, because saving needs none.
  const context = useSessionContext(session.id, "", "");
  const { checkpoints = [], turns = [], dropped = [] } = context.data ?? {};
  const activeTurns = [...dropped, ...turns.map((turn) => turn.number)];
  const find = (id?: string | null) => [...space.checkpoints, ...checkpoints].find((known) => known.id === id);
  const base = find(session.checkpoint);
  const place = `${space.id}/${session.branch}`;

  const versions = useCheckpointForm(session.id, formOn(base, activeTurns, place));
  const { form } = versions;
  const saving = useSaving(session.id);
  const drafting = useDrafting();

  const mounted = session.mode === "MOUNTED";
  const parent = find(form.parent);
  const head = mounted ? base : find(space.branches[session.branch ?? "main"]);
  const loading = !versions.isEdited && (!context.data || Boolean(session.checkpoint && !base));
  const refused = saving.error instanceof ApiError && saving.error.status === 409;
  const relocated = form.place !== place;
  const moved = (refused || relocated) && head !== undefined && head.id !== form.parent;
  const busy = loading || saving.isPending || drafting.isPending;
  const turnsNotHeld = activeTurns.filter((number) => !form.turns.includes(number));

  function save(newBranch: boolean) {
    const fields = draftOf(relocated && !head ? { ...form, parent: NO_PARENT } : form);
    // Not `onSuccess`, which is skipped if the dialog closes first, and would leave saved input behind.
    saving.mutateAsync({ fields, newBranch }).then(
      () => {
        versions.clear();
        clearDraft(sourceDraftName(session));
        change(session, { problem: undefined, notes: [] });
        onClose();
      },
      () => versions.edit(form),
    );
  }
  const write = (field: Field, text: string) => versions.edit({ ...form, texts: { ...form.texts, [field]: text } });
  const bound = (field: Field) => ({
    label: labelOf(field),
    name: field,
    value: form.texts[field],
    readOnly: loading,
    onChange: (event: { target: { value: string } }) => write(field, event.target.value),
  });
  /** The indentation that all pasted lines share would make them part of the item above. */
  function pasteList(field: Field, event: ClipboardEvent<HTMLTextAreaElement>) {
    const pasted = event.clipboardData.getData("text");
    const list = unindented(pasted);
    if (loading || list === pasted) return;
    event.preventDefault();
    const box = event.currentTarget;
    box.setRangeText(list, box.selectionStart, box.selectionEnd, "end");
    write(field, box.value);
  }
  const versionButton = (label: string, isPossible: boolean, onClick: () => void) => (
    <button
      type="button"
      className="quiet"
      disabled={busy || !isPossible}
      onClick={() => {
        onClick();
        saving.reset();
      }}
    >
      {label}
    </button>
  );

  return (
    <Dialog
      title="Save a checkpoint in"
      subject={space.name}
      purpose={`${mounted ? "On a new branch" : `On ${session.branch}`}${parent ? `, after “${titleOf(parent)}”` : ""}`}
      focus="title"
      onSubmit={() => {}} // A checkpoint is permanent, so Enter in a field does not save it.
      onClose={onClose}
    >
      <div className="fields checkpoint-form">
        <div className="scroll">
          <fieldset className="stack" disabled={drafting.isPending}>
            <Input {...bound("title")} />
            <TextArea {...bound("objective")} />
            <TextArea {...bound("summary")} />
            <div className="columns">
              {LISTS.map((field) => (
                <TextArea
                  key={field}
                  placeholder="One on each line"
                  onPaste={(event) => pasteList(field, event)}
                  {...bound(field)}
                />
              ))}
            </div>
          </fieldset>
        </div>
        <div className="scroll stack">
          <Drafter
            session={session}
            drafting={drafting}
            onDraft={(draft) => {
              versions.replace(formOf(draft, place));
              saving.reset();
            }}
          />
          <Notes notes={[...new Set(form.notes)]} />
        </div>
      </div>
      {turnsNotHeld.length > 0 && (
        <div className="notice row wrap head-moved" role="status">
          <span className="grow">
            This was not written from {turnsNotHeld.length > 1 ? "turns" : "turn"} {turnsNotHeld.join(", ")}, which the
            model will go on seeing.
          </span>
          <button type="button" disabled={busy} onClick={() => versions.replace({ ...form, turns: activeTurns })}>
            It covers every turn
          </button>
        </div>
      )}
      {moved && (
        <div className="notice row wrap head-moved" role="alert">
          <span className="grow">
            {relocated
              ? `The session is now on ${space.name} / ${session.branch}, at “${titleOf(head)}”. `
              : `The head moved to “${titleOf(head)}”, by ${head.author}, so nothing was saved. `}
            Your input is still here.
          </span>
          <button
            type="button"
            disabled={busy}
            onClick={() => {
              versions.replace({ ...takenIn(form, parent, head), place });
              saving.reset();
            }}
          >
            Take in their changes
          </button>
          {parent && (
            <button type="button" disabled={busy} onClick={() => save(true)}>
              Save on a new branch
            </button>
          )}
        </div>
      )}
      <footer className="bar">
        <Problem>{moved ? undefined : (saving.error ?? context.error)?.message}</Problem>
        {versionButton("Undo", versions.canUndo, versions.undo)}
        {versionButton("Redo", versions.canRedo, versions.redo)}
        {versionButton("Start over", versions.isEdited, () => versions.replace(null))}
        <button
          type="button"
          className="primary"
          disabled={busy || moved || !Object.values(form.texts).some((text) => text.trim())}
          onClick={() => save(false)}
        >
          Save
        </button>
      </footer>
    </Dialog>
  );
}
