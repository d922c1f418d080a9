// A checkpoint's fields, and their shape in the form.

import type { Api } from "../api/types";
import type { Checkpoint } from "./hooks";

export const PROSE = ["title", "objective", "summary"] as const;
export const LISTS = ["decisions", "assumptions", "tasks", "openQuestions", "entities"] as const;
export const NO_PARENT = "none";

export type Prose = (typeof PROSE)[number];
export type Field = Prose | (typeof LISTS)[number];
export type Form = { texts: Record<Field, string>; parent: string; nodes: string[]; notes: string[] };

export const labelOf = (field: Field) =>
  field === "openQuestions" ? "Open questions" : field.charAt(0).toUpperCase() + field.slice(1);

export const titleOf = (checkpoint: Checkpoint) => checkpoint.title || "Untitled";

// An item is a line, and goes on in the indented lines below it.
const textOf = (items: string[]) => items.map((item) => item.replaceAll("\n", "\n  ")).join("\n");
const itemsOf = (text: string) =>
  text
    .split(/\n(?! {2})/)
    .map((item) => item.replaceAll("\n  ", "\n").trim())
    .filter(Boolean);

export function formOf(draft: Api["Draft"]): Form {
  const texts = Object.fromEntries([
    ...PROSE.map((field) => [field, draft[field] ?? ""]),
    ...LISTS.map((field) => [field, textOf(draft[field] ?? [])]),
  ]);
  return { texts, parent: draft.parent ?? NO_PARENT, nodes: draft.nodes ?? [], notes: draft.notes ?? [] };
}

export const formOn = (base?: Checkpoint) => formOf({ ...base, parent: base?.id, nodes: [] });

export const draftOf = ({ texts, parent, nodes }: Form): Api["Draft"] => ({
  ...texts,
  ...(Object.fromEntries(LISTS.map((field) => [field, itemsOf(texts[field])])) as Record<
    (typeof LISTS)[number],
    string[]
  >),
  parent,
  nodes,
});

/** Applies to the form what changed between its parent and the new head, and notes each change. Typed text stays. */
export function takenIn(form: Form, base: Checkpoint | undefined, head: Checkpoint | undefined): Form {
  const texts = { ...form.texts };
  const notes: string[] = [];
  for (const field of PROSE) {
    const [old, theirs] = [base?.[field] ?? "", head?.[field] ?? ""];
    if (theirs === old || theirs === texts[field]) continue;
    const untouched = texts[field] === old;
    if (untouched) texts[field] = theirs;
    notes.push(untouched ? `Took their ${field}.` : `Kept your ${field}. Theirs is: ${theirs || "empty"}`);
  }
  for (const field of LISTS) {
    const [old, theirs, mine] = [base?.[field] ?? [], head?.[field] ?? [], itemsOf(texts[field])];
    const removed = mine.filter((item) => old.includes(item) && !theirs.includes(item));
    const added = theirs.filter((item) => !old.includes(item) && !mine.includes(item));
    texts[field] = textOf([...mine.filter((item) => !removed.includes(item)), ...added]);
    notes.push(...added.map((item) => `They added: ${item}`), ...removed.map((item) => `They removed: ${item}`));
  }
  return { ...form, texts, notes, parent: head?.id ?? NO_PARENT };
}
