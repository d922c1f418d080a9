/** What a reconstructed call lacks, in words, and the tools that are typed in to fill the gap. */
import type { Api } from "../api/types";
import { jsonOrText } from "../components/forms";

export type Mark = Api["Reconstructed"];
type Tools = NonNullable<Api["Edit"]["tools"]>;

const IN_WORDS: Record<string, string> = {
  system: "the system prompt",
  tools: "the tools",
  model: "the model's name",
  settings: "the settings",
  messages: "the messages",
  history: "part of the history",
  reply: "the reply",
  reasoning: "the reasoning",
  usage: "the token counts",
  times: "the times",
};
const LIST = new Intl.ListFormat("en-GB");

export const lacks = (mark: Mark | null | undefined, part: string) => Boolean(mark?.lacks?.includes(part));

export function markInWords(mark: Mark) {
  const missing = LIST.format((mark.lacks ?? []).map((part) => IN_WORDS[part] ?? part));
  return `Reconstructed from ${mark.source}${missing && `, without ${missing}`}.`;
}

export const BAD_TOOLS = "The tools are not a JSON list of tools. Correct them, or clear the field.";

/** The tools in a list, or in an object with `tools`. It is undefined for a blank text, and null for an unusable one. */
export function toolsIn(text = ""): Tools | null | undefined {
  if (!text.trim()) return undefined;
  const value = jsonOrText(text);
  const tools = Array.isArray(value) ? value : (value as { tools?: unknown } | null)?.tools;
  const isList = Array.isArray(tools) && tools.length > 0 && tools.every((tool) => tool && typeof tool === "object");
  return isList ? tools : null;
}

/** The same, but it throws for an unusable text. */
export function checkedTools(text: string) {
  const tools = toolsIn(text);
  if (tools === null) throw new Error(BAD_TOOLS);
  return tools;
}
