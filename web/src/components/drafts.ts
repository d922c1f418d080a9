// Keeps what was typed across closing a dialog, Back and a reload, for as long as the tab is open.
//
//   const [text, setText, clear] = useDraft(`merge/${a}/${b}`, "");     Any value that JSON can hold.
//   const { field, clear } = useDraftFields(`pin/${ref}`);              A form: <Input {...field("name")} />
//
// The name says what the text belongs to. Clear a draft once it is saved or sent.
// A draft goes to the browser's storage, so it must never hold an API key: keep those in `useState`.

import { type ChangeEvent, useSyncExternalStore } from "react";
import { parseAnswer } from "../api/exactJson";

const PREFIX = "draft/";
const drafts = new Map<string, unknown>();
const listeners = new Set<() => void>();

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

export function readDraft<Value>(name: string): Value | undefined {
  if (!drafts.has(name)) {
    const stored = sessionStorage.getItem(PREFIX + name);
    drafts.set(name, stored === null ? undefined : parseAnswer(stored));
  }
  return drafts.get(name) as Value | undefined;
}

export function keepDraft(name: string, value: unknown) {
  drafts.set(name, value);
  sessionStorage.removeItem(PREFIX + name);
  try {
    if (value !== undefined) sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    // The storage is full. The draft still outlives its dialog, but not the page.
  }
  for (const listener of listeners) listener();
}

export const clearDraft = (name: string) => keepDraft(name, undefined);

/** Like `useState`, with a way to go back to `initial`. */
export function useDraft<Value>(name: string, initial: Value) {
  const kept = useSyncExternalStore(subscribe, () => readDraft<Value>(name));
  function set(to: Value | ((before: Value) => Value)) {
    keepDraft(name, to instanceof Function ? to(readDraft<Value>(name) ?? initial) : to);
  }
  return [kept ?? initial, set, () => clearDraft(name)] as const;
}

type Control = HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement;

/** One draft for a form. `field` gives the props of an input, a textarea or a select, and `checkbox` those of one. */
export function useDraftFields(name: string) {
  const [typed, setTyped, clear] = useDraft<Record<string, string>>(name, {});
  const set = (field: string, value: string) => setTyped((before) => ({ ...before, [field]: value }));
  const field = (field: string, initial = "") => ({
    name: field,
    value: typed[field] ?? initial,
    onChange: (event: ChangeEvent<Control>) => set(field, event.target.value),
  });
  const checkbox = (field: string, initial = false) => ({
    name: field,
    checked: field in typed ? typed[field] === "on" : initial,
    onChange: (event: ChangeEvent<HTMLInputElement>) => set(field, event.target.checked ? "on" : ""),
  });
  return { typed, field, checkbox, set, setTyped, clear, isTouched: Object.keys(typed).length > 0 };
}

export type DraftFields = ReturnType<typeof useDraftFields>;
