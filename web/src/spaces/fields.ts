// A checkpoint's fields, and their shape in the form.

import type { Api } from "../api/types";
import type { Checkpoint } from "./hooks";

export const PROSE = ["title", "objective", "summary"] as const;
export const LISTS = ["decisions", "assumptions", "tasks", "openQuestions", "entities"] as const;
export const NO_PARENT = "none";

export type Prose = (typeof PROSE)[number];
type List = (typeof LISTS)[number];
export type Field = Prose | List;
export type Form = {
  texts: Record<Field, string>;
  /** The list items that came from a checkpoint or a draft. */
  given: string[];
  /** The space and the branch that the session was on. */
  place: string;
  parent: string;
  /** The numbers of the turns that it was written from. */
  turns: number[];
  nodes: string[];
  notes: string[];
};

export const labelOf = (field: Field) =>
  field === "openQuestions" ? "Open questions" : field.charAt(0).toUpperCase() + field.slice(1);

export const titleOf = (checkpoint: Checkpoint) => checkpoint.title || "Untitled";

const LIST_MARK = /^\s*(?:[-*+•]|\d+[.)])\s+/;

const lineOf = (item: string) => item.replaceAll("\n", "\n  ");
const textOf = (items: string[]) => items.map(lineOf).join("\n");

/** Several lines without the indentation that they all have. */
export function unindented(text: string) {
  const lines = text.split("\n");
  const indents = lines.filter((line) => line.trim()).map((line) => line.search(/\S/));
  if (indents.length < 2) return text;
  const shared = Math.min(...indents);
  return lines.map((line) => line.slice(shared)).join("\n");
}

/**
 * An item is a line, and goes on in the indented lines below it. A bullet or a number always starts an item.
 * The `given` items are kept as they are, whatever they look like.
 */
function itemsOf(text: string, given: string[]): string[] {
  const paragraphs = unindented(text).split(/\n(?! {2})/);
  return paragraphs.flatMap((paragraph) => {
    const untouched = given.find((item) => lineOf(item) === paragraph);
    if (untouched) return [untouched];
    const items: string[] = [];
    for (const line of paragraph.split("\n")) {
      if (items.length === 0 || LIST_MARK.test(line)) items.push(line.replace(LIST_MARK, ""));
      else items.push(`${items.pop()}\n${line.slice(2)}`);
    }
    return items.map((item) => item.trim()).filter(Boolean);
  });
}

const allItems = (state: Api["State"]) => LISTS.flatMap((field) => state[field] ?? []);

export function formOf(draft: Api["Draft"], place: string): Form {
  const texts = Object.fromEntries([
    ...PROSE.map((field) => [field, draft[field] ?? ""]),
    ...LISTS.map((field) => [field, textOf(draft[field] ?? [])]),
  ]);
  return {
    texts,
    given: allItems(draft),
    place,
    parent: draft.parent ?? NO_PARENT,
    turns: draft.turns ?? [],
    nodes: draft.nodes ?? [],
    notes: draft.notes ?? [],
  };
}

export const formOn = (base: Checkpoint | undefined, turns: number[], place: string) =>
  formOf({ ...base, parent: base?.id, turns, nodes: [] }, place);

export const draftOf = ({ texts, given, parent, turns, nodes }: Form): Api["Draft"] => ({
  ...texts,
  ...(Object.fromEntries(LISTS.map((field) => [field, itemsOf(texts[field], given)])) as Record<List, string[]>),
  parent,
  turns,
  nodes,
});

/** Applies to the form what changed between its parent and the new head, and notes each change. Typed text stays. */
export function takenIn(form: Form, base: Checkpoint | undefined, head: Checkpoint): Form {
  const texts = { ...form.texts };
  const notes: string[] = [];
  for (const field of PROSE) {
    const [old, theirs] = [base?.[field] ?? "", head[field] ?? ""];
    if (theirs === old || theirs === texts[field]) continue;
    const untouched = texts[field] === old;
    if (untouched) texts[field] = theirs;
    notes.push(untouched ? `Took their ${field}.` : `Kept your ${field}. Theirs is: ${theirs || "empty"}`);
  }
  for (const field of LISTS) {
    const [old, theirs, mine] = [base?.[field] ?? [], head[field] ?? [], itemsOf(texts[field], form.given)];
    const removed = mine.filter((item) => old.includes(item) && !theirs.includes(item));
    const added = theirs.filter((item) => !old.includes(item) && !mine.includes(item));
    texts[field] = textOf([...mine.filter((item) => !removed.includes(item)), ...added]);
    notes.push(...added.map((item) => `They added: ${item}`), ...removed.map((item) => `They removed: ${item}`));
  }
  return { ...form, texts, notes, given: [...form.given, ...allItems(head)], parent: head.id };
}
