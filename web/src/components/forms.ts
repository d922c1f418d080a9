// Reading what was typed into a form.

import { parseTyped } from "../api/exactJson";

// A textarea turns every line ending into a line feed, which is not an edit.
export const unixLines = (text: string) => text.replace(/\r\n?/g, "\n");

/** `lines` are trimmed, and leave out the blank ones. */
export function readerOf(form: FormData) {
  const read = (name: string) => unixLines(String(form.get(name) ?? ""));
  const lines = (name: string) =>
    read(name)
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
  return { read, lines };
}

/** Numbers keep their digits, so the result is for sending, and not for arithmetic. */
export function jsonOrText(text: string): unknown {
  try {
    return parseTyped(text);
  } catch {
    return text;
  }
}

/** Throws on a key that could not be sent in a header. */
export function checkKey(key: string) {
  if (/[^ -~]/.test(key)) throw new Error("The key holds a character that no key has. Check how it was copied.");
}
