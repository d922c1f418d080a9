/** Recorded text with a search's matches marked. */
import type { ReactNode } from "react";
import type { Api } from "../api/types";
import { partsOf, type Quote } from "./sought";

const MAX_MARKS = 500;

export function Marked({ text, pattern }: { text: string; pattern?: RegExp }) {
  if (!pattern) return text;
  const parts: ReactNode[] = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    parts.push(text.slice(end, match.index), <mark key={match.index}>{match[0]}</mark>);
    end = match.index + match[0].length;
    if (parts.length === 2 * MAX_MARKS) break;
  }
  return [...parts, text.slice(end)];
}

/** A snippet with its match marked. */
export function MarkedQuote({ quote }: { quote: Quote }) {
  const { before, match, after } = partsOf(quote);
  return (
    <>
      {before}
      <mark>{match}</mark>
      {after}
    </>
  );
}

/** Where a hit is, and its match with the text around it. */
export function Snippet({ hit }: { hit: Api["Hit"] }) {
  return (
    <>
      {hit.step !== null && `step ${hit.step} · `}
      {hit.place}: <MarkedQuote quote={hit} />
    </>
  );
}
