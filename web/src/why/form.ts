/** The Why form's fields: how they are first filled, and the options that they make. */
import type { AttemptRef } from "../api/refs";
import type { Api } from "../api/types";
import { keepDraft, readDraft } from "../components/drafts";
import { toolsIn } from "../gaps/mark";
import { literally } from "../search/sought";

/** What the model did. A tool is `NAME` or `NAME:{json}`. */
export type Behaviour = { tool?: string; contains?: string };

export const draftName = (ref: AttemptRef) => `why/${ref}`;

/** One of a reply's calls. A lone call needs no naming, and the server then decides which of its arguments count. */
export const callBehaviour = (tool: string, callCount: number): Behaviour => (callCount > 1 ? { tool } : {});

/** Puts a behaviour into the form of this attempt. Its other fields stay as they were typed. */
export function askAbout(ref: AttemptRef, { tool = "", contains = "" }: Behaviour) {
  keepDraft(draftName(ref), { ...readDraft<Record<string, string>>(draftName(ref)), tool, contains, judge: "" });
}

/** Text that was selected in rendered Markdown, as the model wrote it: with its asterisks, backticks and line breaks. */
export function asWritten(selected: string, reply: string) {
  if (reply.includes(selected)) return selected;
  const words = selected.match(/[\p{L}\p{N}]+/gu) ?? [];
  const written = new RegExp(words.map(literally).join("[^\\p{L}\\p{N}]*"), "u").exec(reply);
  return written?.[0] || selected;
}

const listOf = (text = "") => (text.trim() ? [text.trim()] : []);
const numberOf = (text = "") => (text.trim() ? Number(text) : undefined);

export const optionsOf = (typed: Record<string, string>): Api["BlameOptions"] => ({
  tool: listOf(typed.tool),
  contains: listOf(typed.contains),
  judge: typed.judge?.trim() || undefined,
  insteadTool: listOf(typed.insteadTool),
  insteadContains: listOf(typed.insteadContains),
  maxCalls: numberOf(typed.maxCalls),
  maxCost: numberOf(typed.maxCost),
  model: typed.model?.trim() || undefined,
  provider: typed.provider || undefined,
  tryHint: typed.tryHint?.trim() || undefined,
  system: typed.system?.trim() ? typed.system : undefined,
  tools: toolsIn(typed.tools) ?? undefined,
  fresh: typed.fresh === "on",
});

/** Fills the form with a report's question, as far as the form has fields for it. */
export function askAgain(ref: AttemptRef, options: Api["BlameOptions"]) {
  keepDraft(draftName(ref), {
    tool: options.tool?.length === 1 ? options.tool[0] : "", // Several are most likely the reply's own calls.
    contains: options.contains?.[0] ?? "",
    judge: options.judge ?? "",
    insteadTool: options.insteadTool?.[0] ?? "",
    insteadContains: options.insteadContains?.[0] ?? "",
    maxCalls: String(options.maxCalls ?? ""),
    maxCost: String(options.maxCost ?? ""),
    model: options.model ?? "",
    provider: options.provider ?? "",
    tryHint: options.tryHint ?? "",
    system: options.system ?? "",
    tools: options.tools ? JSON.stringify(options.tools) : "",
  });
}
