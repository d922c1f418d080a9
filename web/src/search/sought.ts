/** The text that a search looks for, and how the page recognises it in what was recorded. */
import { createContext } from "react";
import type { Api } from "../api/types";

/** `place` is where in the open step the server found the text, if it did, and `snippet` is what it quotes from there. */
export type Sought = { pattern: RegExp; place?: string; snippet?: string };

/** The search that the open step is marked for. */
export const SoughtText = createContext<Sought | undefined>(undefined);

/** A snippet, and where its match is. */
export type Quote = Pick<Api["Hit"], "snippet" | "start" | "end">;

/** A hit's snippet in three parts. The server counts code points. */
export function partsOf(hit: Quote) {
  const characters = [...hit.snippet];
  return {
    before: characters.slice(0, hit.start).join(""),
    match: characters.slice(hit.start, hit.end).join(""),
    after: characters.slice(hit.end).join(""),
  };
}

export const literally = (text: string) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");

const asInJson = (text: string) => JSON.stringify(text).slice(1, -1);

/** The server searches arguments as lines of `path.name: value`, and the page shows them as JSON. */
function argumentPattern(text: string) {
  const [, name, value] = /^(?:[^\s:]*\.)?([^\s:.]+): (.+)$/s.exec(text) ?? [];
  if (!name || !value) return [];
  return [`${literally(name)}": (?:\\[\\s*)?"?${literally(asInJson(value))}`];
}

/** Matches any of these texts in any case, also where JSON has escaped it. */
export function patternOf(texts: string[]) {
  const spellings = texts.flatMap((text) => [text, text.normalize("NFC"), text.normalize("NFD"), asInJson(text)]);
  const choices = new Set([...spellings.map(literally), ...texts.flatMap(argumentPattern)]);
  return new RegExp([...choices].join("|"), "giu");
}

export const holds = (text: string, pattern?: RegExp) => pattern !== undefined && text.search(pattern) >= 0;

const unspaced = (text: string) => text.replace(/[\s…]/g, "");

/** Whether a snippet was cut from this text. */
export const isQuoted = (text: string, snippet?: string) =>
  snippet !== undefined && unspaced(text).includes(unspaced(snippet));

/** The server's word for where a block is. */
export const placeOf = (block: Api["Block"], role: string) =>
  ["call", "result", "reasoning"].includes(block.kind) ? block.kind : role;
