import { useState } from "react";
import { ApiError } from "../api/client";
import { Dialog, Problem } from "../components/Dialog";
import { Input, TextArea } from "../components/Fields";
import { Notes } from "../components/States";
import { change, useChatState } from "./chatState";
import { Drafter } from "./Drafter";
import { draftOf, type Field, type Form, formOf, formOn, LISTS, labelOf, NO_PARENT, takenIn, titleOf } from "./fields";
import { type Checkpoint, type Session, type SpaceView, useDrafting, useSaving } from "./hooks";

type Props = { session: Session; space: SpaceView; base?: Checkpoint; onClose: () => void };

/** The form keeps the parent that it was opened on, wherever the head goes, and keeps its input when closed. */
export function CheckpointDialog({ session, space, base, onClose }: Props) {
  const [opened, setOpened] = useState(() => formOn(base));
  const edited = useChatState(session).form;
  const form = edited ?? opened;
  const [undo, setUndo] = useState<Form>();
  const saving = useSaving(session.id);
  const drafting = useDrafting();

  const find = (id?: string | null) => space.checkpoints.find((checkpoint) => checkpoint.id === id);
  const mounted = session.mode === "MOUNTED";
  const [parent, head] = [
    find(form.parent),
    find(mounted ? session.checkpoint : space.branches[session.branch ?? "main"]),
  ];
  const refused = saving.error instanceof ApiError && saving.error.status === 409;
  const moved = refused && (head?.id ?? NO_PARENT) !== form.parent;
  const busy = saving.isPending || drafting.isPending;

  function replace(to?: Form) {
    setUndo(form);
    change(session, { form: to });
    saving.reset();
  }
  function save(apart = false) {
    if (busy) return;
    // Not `onSuccess`, which is skipped if the dialog closes first, and would leave saved input behind.
    saving.mutateAsync({ fields: draftOf(form), apart }).then(
      () => {
        change(session, { form: undefined, problem: undefined, notes: [] });
        onClose();
      },
      () => change(session, { form }),
    );
  }
  const bound = (field: Field) => ({
    label: labelOf(field),
    name: field,
    value: form.texts[field],
    onChange: (event: { target: { value: string } }) =>
      change(session, { form: { ...form, texts: { ...form.texts, [field]: event.target.value } } }),
  });

  return (
    <Dialog
      title="Save a checkpoint in"
      subject={space.name}
      purpose={`${mounted ? "On a new branch" : `On ${session.branch}`}${parent ? `, after “${titleOf(parent)}”` : ""}`}
      focus="title"
      onSubmit={() => save()}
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
                <TextArea key={field} placeholder="One on each line" {...bound(field)} />
              ))}
            </div>
          </fieldset>
        </div>
        <div className="scroll stack">
          <Drafter session={session} drafting={drafting} onDraft={(draft) => replace(formOf(draft))} />
          <Notes notes={[...new Set(form.notes)]} />
        </div>
      </div>
      {moved && (
        <div className="notice row wrap head-moved" role="alert">
          <span className="grow">
            The head moved{head && ` to “${titleOf(head)}”, by ${head.author}`}, so nothing was saved. Your input is
            still here.
          </span>
          <button type="button" onClick={() => replace(takenIn(form, parent, head))}>
            Take in their changes
          </button>
          {parent && (
            <button type="button" onClick={() => save(true)}>
              Save on a new branch
            </button>
          )}
        </div>
      )}
      <footer className="bar">
        <Problem>{moved ? undefined : saving.error?.message}</Problem>
        {undo && (
          <button
            type="button"
            className="quiet"
            disabled={busy}
            onClick={() => {
              replace(undo);
              setUndo(undefined);
            }}
          >
            Undo
          </button>
        )}
        {edited && (
          <button
            type="button"
            className="quiet"
            disabled={busy}
            onClick={() => {
              setOpened(formOn(base));
              replace(undefined);
            }}
          >
            Start over
          </button>
        )}
        <button
          type="submit"
          className="primary"
          disabled={busy || !Object.values(form.texts).some((text) => text.trim())}
        >
          Save
        </button>
      </footer>
    </Dialog>
  );
}
