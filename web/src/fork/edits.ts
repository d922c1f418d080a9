// From the form to the edits that the API takes.

import type { Api } from "../api/types";
import { jsonOrText, readerOf, unixLines } from "../components/forms";
import { checkedTools, lacks } from "../gaps/mark";

/** A text of the request that can be edited. `field` is its name in the form. `isNew` means that this step added it. */
export type Editable = { field: string; label: string; text: string; isNew: boolean };

/** What was typed into the form, by field. */
type Typed = Record<string, string>;

export const isEdited = ({ field, text }: Editable, typed: Typed) =>
  field in typed && unixLines(typed[field] ?? "") !== unixLines(text);

const namesIn = (list: string) =>
  list
    .split(",")
    .map((name) => name.trim())
    .filter(Boolean);

/** The system prompt, and then each text and tool result in order. */
export function editablesOf(seen: Api["Inspection"]): Editable[] {
  const firstSpoken = seen.messages.findIndex((message) => message.role !== "system");
  const opening = firstSpoken < 0 ? seen.messages.length : firstSpoken;
  const textOf = (messages: Api["Seen"][]) =>
    messages
      .flatMap((message) => message.blocks.filter((block) => block.kind === "text").map((block) => block.text))
      .join("\n\n");
  const system = seen.messages.slice(0, opening);
  const systemIsNew = seen.node.parentId === null || system.some((message) => message.novelty !== "inherited");
  const isOpen = systemIsNew || lacks(seen.node.meta.reconstructed, "system");
  const all = [{ field: "system", label: "System prompt", text: textOf(system), isNew: isOpen }];
  let results = 0;
  for (const message of seen.messages.slice(opening)) {
    const isNew = message.novelty === "new";
    for (const { kind, name, text } of message.blocks) {
      if (kind !== "result") continue;
      const label = `Result of ${name || "a tool"} (message ${message.number})`;
      all.push({ field: `result:@${++results}`, label, text, isNew });
    }
    const text = textOf([message]);
    if (text)
      all.push({
        field: `message:${message.number}`,
        label: `Message ${message.number} (${message.role})`,
        text,
        isNew,
      });
  }
  const last = all.at(-1);
  if (last && !all.slice(1).some((editable) => editable.isNew)) last.isNew = true;
  return all;
}

/** An old text with its new one, as the API takes them. */
function changeOf(old: string | undefined, changed: string | undefined, problem: string) {
  if (changed && !old) throw new Error(problem);
  return old ? { [unixLines(old)]: unixLines(changed ?? "") } : undefined;
}

/** One edit for each hint with each model. Throws when a field cannot be read. */
export function editsOf(form: FormData, editables: Editable[], typed: Typed, fanOut: boolean): Api["Edit"][] {
  const { read, lines } = readerOf(form);
  const changed = form.has("request") ? [] : editables.filter((editable) => isEdited(editable, typed));
  const under = (prefix: string) =>
    Object.fromEntries(
      changed
        .filter(({ field }) => field.startsWith(prefix))
        .map(({ field }) => [field.slice(prefix.length), typed[field] ?? ""]),
    );
  const assignments = lines("set").map((line) => {
    const [, path, value] = /^([^=]+)=(.*)$/.exec(line) ?? [];
    if (!path || value === undefined) throw new Error(`Write each parameter as name=value, not “${line}”.`);
    return [path.trim(), jsonOrText(value.trim())];
  });
  const request = form.has("request") ? jsonOrText(read("request")) : undefined;
  if (typeof request === "string")
    throw new Error("The request is not valid JSON. Correct it, or go back to the form.");
  const shared: Api["Edit"] = {
    request: request as Api["Edit"]["request"],
    system: under("system")[""],
    messages: under("message:"),
    results: under("result:"),
    set: Object.fromEntries(assignments),
    unset: namesIn(read("unset")),
    provider: read("provider") || undefined,
    tools: checkedTools(typed.tools ?? ""),
    replace: changeOf(typed.replaceOld, typed.replaceNew, "Give the text that is to be replaced."),
    patch: changeOf(typed.patchOld, typed.patchNew, "Give the old template too."),
  };
  const hints = fanOut ? lines("hints") : [read("hints").trim()];
  const models = fanOut ? namesIn(read("models")) : [read("models")];
  return (hints.length ? hints : [""]).flatMap((hint) =>
    (models.length ? models : [""]).map((name) => {
      const model = name.trim() || undefined;
      const label = [hint, models.length > 1 && model].filter(Boolean).join(" · ");
      return { ...shared, hint: hint || undefined, model, name: label || undefined };
    }),
  );
}

/** A title for each call of a fork, in the order asked. */
export const titlesOf = (edits: Api["Edit"][], samples: number) =>
  edits.flatMap((edit, at) =>
    Array.from({ length: samples }, (_, sample) => {
      if (samples === 1) return edit.name ?? `Branch ${at + 1}`;
      return edit.name ? `${sample + 1}. ${edit.name}` : `Sample ${sample + 1}`;
    }),
  );

/** The form, changed so that a parameter is not sent, whether it was recorded or typed. */
export function leavingOut(parameter: string, typed: Typed): Typed {
  const assignments = (typed.set ?? "").split("\n").filter((line) => line.split("=")[0]?.trim() !== parameter);
  const leftOut = new Set([...namesIn(typed.unset ?? ""), parameter]);
  return { ...typed, set: assignments.join("\n"), unset: [...leftOut].join(", ") };
}
