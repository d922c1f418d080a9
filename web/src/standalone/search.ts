/** Searches all the conversations of a shared page. As on a server, a hit is a call that introduced the text. */
import type { Api, Summary } from "../api/types";
import { holds, patternOf, placeOf } from "../search/sought";
import type { SharedRun } from "./data";

type Passage = { place: string; text: string };

const CHARACTERS_BEFORE = 40;
const CHARACTERS_AFTER = 80;

function passagesOf(blocks: Api["Block"][], role: string): Passage[] {
  return blocks
    .filter((block) => block.kind !== "image")
    .map((block) => ({
      place: placeOf(block, role),
      text: block.kind === "call" ? `${block.name} ${block.text}` : block.text,
    }));
}

/** A rewritten message counts only if its earlier version lacked the text. */
function introduces(message: Api["Seen"], pattern: RegExp) {
  if (message.novelty === "inherited") return false;
  const earlier = message.changes.filter((span) => span.op !== "added");
  return !holds(earlier.map((span) => span.text).join(""), pattern);
}

function hitOf(summary: Summary, { place, text }: Passage, match: RegExpExecArray): Api["Hit"] {
  const from = Math.max(0, match.index - CHARACTERS_BEFORE);
  const matchEnd = match.index + match[0].length;
  const to = matchEnd + CHARACTERS_AFTER;
  const before = (from > 0 ? "…" : "") + text.slice(from, match.index);
  const after = text.slice(matchEnd, to) + (to < text.length ? "…" : "");
  const start = [...before].length;
  const end = start + [...match[0]].length;
  const { id, ref, run, step } = summary;
  return { id, ref, run, step, node: summary, place, snippet: before + match[0] + after, start, end };
}

export function hitsIn(shared: SharedRun, query: string) {
  const pattern = patternOf([query]);
  const hitsByNode = new Map<string, Api["Hit"]>();
  for (const attempt of shared.attempts) {
    const { summary } = attempt;
    if (summary.probe || hitsByNode.has(summary.id)) continue;
    const { messages, choices, node } = shared.inspect(attempt);
    const introducing = messages.filter((message) => introduces(message, pattern));
    const passages = [
      ...choices.flatMap((blocks) => passagesOf(blocks, "reply")),
      ...introducing.flatMap((message) => passagesOf(message.blocks, message.role)),
      { place: "error", text: node.turn.error ?? "" },
    ];
    const passage = passages.find(({ text }) => holds(text, pattern));
    const [match] = passage?.text.matchAll(pattern) ?? [];
    if (passage && match) hitsByNode.set(summary.id, hitOf(summary, passage, match));
  }
  return [...hitsByNode.values()];
}
