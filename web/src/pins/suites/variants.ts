/** What is typed under "Run with" on a suite's page, and the variants that it makes. */
import type { Api } from "../../api/types";
import type { Settings } from "../RunSettings";
import type { SuiteRun } from "./hooks";

export type Replacement = { from: string; to: string };

export const NO_VARIANTS = {
  models: "",
  prompts: [] as string[],
  hints: [] as string[],
  replacements: [] as Replacement[],
  withPinned: true,
  onlyFailed: false,
  maxCalls: "",
  maxCost: "",
};
export type Typed = typeof NO_VARIANTS;

type Edit = Api["Edit"];

/** One edit for each text that is not blank. Its name has its field's number, and never quotes the text. */
const numbered = (texts: string[], noun: string, field: "system" | "hint"): Edit[] =>
  texts.flatMap((text, at) => (text.trim() ? [{ name: `${noun} ${at + 1}`, [field]: text }] : []));

/** Each of the edits with each of the choices. */
function combined(edits: Edit[], choices: Edit[]): Edit[] {
  if (choices.length === 0) return edits;
  return edits.flatMap((edit) =>
    choices.map((choice) => ({ ...edit, ...choice, name: [edit.name, choice.name].filter(Boolean).join(", ") })),
  );
}

/** The tests as pinned, and then each prompt with each hint and model. Replacements and the provider hold for those. */
export function variantsOf(typed: Typed, provider: string): Edit[] {
  const models = [...new Set(typed.models.split("\n").map((line) => line.trim()))].filter(Boolean);
  const replacements = typed.replacements.filter(({ from }) => from);
  const replace = Object.fromEntries(replacements.map(({ from, to }) => [from, to]));
  const choices: Edit[][] = [
    numbered(typed.prompts, "prompt", "system"),
    replacements.length > 0 ? [{ name: "replaced text", replace }] : [],
    numbered(typed.hints, "hint", "hint"),
    models.map((model) => ({ name: model, model })),
    provider ? [{ name: provider, provider }] : [],
  ];
  const pinned = { name: "pinned" };
  if (choices.flat().length === 0) return [pinned];
  const edited = choices.reduce(combined, [{}]);
  return typed.withPinned ? [pinned, ...edited] : edited;
}

const numberOf = (text: string) => (text.trim() ? Number(text) : undefined);

/** Throws when a replacement cannot be meant as it is typed. */
export function suiteRunOf(typed: Typed, settings: Settings): SuiteRun {
  if (typed.replacements.some(({ from, to }) => to && !from))
    throw new Error("A replacement has no text to replace. Fill that in, or remove the replacement.");
  const replaced = typed.replacements.map(({ from }) => from).filter(Boolean);
  if (new Set(replaced).size < replaced.length)
    throw new Error("Two replacements are for the same text. Remove one of them.");
  const options = {
    variants: variantsOf(typed, settings.provider),
    repeat: Number(settings.repeat),
    minPassRate: Number(settings.rate),
    noJudge: settings.noJudge,
    failed: typed.onlyFailed,
    maxCalls: numberOf(typed.maxCalls),
    maxCost: numberOf(typed.maxCost),
  };
  return { options, key: settings.key, judgeKey: settings.judgeKey };
}
