// From the form to the edits that the API takes.

import type { Api } from "../api/types";
import { jsonOrText, readerOf, unixLines } from "../components/forms";

/** A text of the request that can be edited. `field` is its name in the form. */
export type Editable = { field: string; label: string; text: string; isNew: boolean };

export function editablesOf(seen: Api["Inspection"]): Editable[] {
  const firstSpoken = seen.messages.findIndex((message) => message.role !== "system");
  const opening = firstSpoken < 0 ? seen.messages.length : firstSpoken;
  const textOf = (messages: Api["Seen"][]) =>
    messages
      .flatMap((message) => message.blocks.filter((block) => block.kind === "text").map((block) => block.text))
      .join("\n\n");
  const all = [{ field: "system", label: "System prompt", text: textOf(seen.messages.slice(0, opening)), isNew: true }];
  let results = 0;
  for (const message of seen.messages.slice(opening)) {
    const isNew = message.novelty === "new";
    for (const { kind, text } of message.blocks) {
      if (kind === "result")
        all.push({ field: `result:@${++results}`, label: `Tool result ${message.number}`, text, isNew });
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
  return all;
}

/** One edit for each hint with each model. Throws when a field cannot be read. */
export function editsOf(form: FormData, editables: Editable[], fanOut: boolean): Api["Edit"][] {
  const { read, lines } = readerOf(form);
  const changed = editables.filter(({ field, text }) => form.has(field) && read(field) !== unixLines(text));
  const under = (prefix: string) =>
    Object.fromEntries(
      changed
        .filter(({ field }) => field.startsWith(prefix))
        .map(({ field }) => [field.slice(prefix.length), read(field)]),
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
    provider: read("provider") || undefined,
  };
  const hints = fanOut ? lines("hints") : [read("hints").trim()];
  const models = fanOut
    ? read("models")
        .split(",")
        .filter((name) => name.trim())
    : [read("models")];
  return (hints.length ? hints : [""]).flatMap((hint) =>
    (models.length ? models : [""]).map((name) => {
      const model = name.trim() || undefined;
      const label = [hint, models.length > 1 && model].filter(Boolean).join(" · ");
      return { ...shared, hint: hint || undefined, model, name: label || undefined };
    }),
  );
}
