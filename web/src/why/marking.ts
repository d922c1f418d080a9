/** A report's quotations, and where they lie in an inspected conversation. */
import { createContext } from "react";
import type { Api } from "../api/types";
import { literally } from "../search/sought";
import type { Quote, Report } from "./types";

type Block = Api["Block"];

/** The report that the open conversation is marked for, and the quotation to scroll to. */
export const BlamedText = createContext<{ report: Report; focused?: Quote } | undefined>(undefined);

/** Each cause, followed by the texts that carried it. */
export const quotesOf = (report: Report): Quote[] => report.causes.flatMap((cause) => [cause, ...(cause.via ?? [])]);

/** A block with quotations in it. `messageIndex` is past the last message for a tool's description. */
export type Marking = { pattern: RegExp; isCause: boolean; isFocused: boolean; messageIndex: number };

const DISTINCTIVE_CHARACTERS = 20;
const NOTHING = "(?!)";

/** A pattern for one occurrence of a text, counted from 0. An image has no text to mark. */
function occurrenceIn(block: Block, text: string, occurrence: number) {
  const match = text ? [...block.text.matchAll(new RegExp(literally(text), "g"))][occurrence] : undefined;
  return match ? `${literally(text)}(?<=^[^]{${match.index + text.length}})` : NOTHING;
}

/** A quotation's own mark holds in the request that was probed. In any other, only a text too long for chance counts. */
function locate(seen: Api["Inspection"], quote: Quote) {
  const { mark } = quote;
  if (!mark) return undefined;
  const tools = seen.tools.map((block) => ({
    block,
    messageIndex: seen.messages.length,
    isAtMark: mark.message === null && block.name === mark.tool,
  }));
  const parts = seen.messages.flatMap(({ number, blocks }, messageIndex) =>
    blocks.map((block, at) => ({ block, messageIndex, isAtMark: number === mark.message && at === mark.block })),
  );
  const places = [...tools, ...parts];
  const isProbed = quote.ref.split("@")[0] === seen.node.id;
  const holding = places.filter(({ block }) => mark.text !== "" && block.text.includes(mark.text));
  const atMark = (isProbed ? places : holding).find(({ isAtMark }) => isAtMark);
  if (atMark) return { ...atMark, source: occurrenceIn(atMark.block, mark.text, mark.occurrence) };
  const [first] = mark.text.length >= DISTINCTIVE_CHARACTERS ? holding : [];
  return first && { ...first, source: occurrenceIn(first.block, mark.text, 0) };
}

export function markingsOf(seen: Api["Inspection"], report: Report, focused?: Quote) {
  const markings = new Map<Block, Marking>();
  for (const quote of quotesOf(report)) {
    const found = locate(seen, quote);
    if (!found) continue;
    const earlier = markings.get(found.block);
    markings.set(found.block, {
      pattern: new RegExp(earlier ? `${earlier.pattern.source}|${found.source}` : found.source, "g"),
      isCause: Boolean(earlier?.isCause) || report.causes.some((cause) => cause === quote),
      isFocused: Boolean(earlier?.isFocused) || quote === focused,
      messageIndex: found.messageIndex,
    });
  }
  return markings;
}
