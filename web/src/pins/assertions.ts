// From the pin form to the assertions that the API takes.

import type { Api } from "../api/types";
import { jsonOrText, readerOf } from "../components/forms";
import type { Kind, Pinning } from "./hooks";

/** A call as `--tool` takes it. Arguments that are not JSON cannot be demanded. */
export const callAsLine = ({ name, args }: Api["ToolCall"]) =>
  Object.keys(args).length === 0 || "_raw" in args ? name : `${name}:${JSON.stringify(args)}`;

function objectIn(text: string, problem: string) {
  const value = jsonOrText(text);
  if (typeof value !== "object" || value === null || Array.isArray(value)) throw new Error(problem);
  return value as Record<string, unknown>;
}

function expectedCall(line: string): Api["ExpectedCall"] {
  const problem = `Write each call as name or name:{"argument": "value"}, not “${line.slice(0, 80)}”.`;
  const [, name, args] = /^([^\s{}[\]"]+?)\s*(?::\s*(\{.*))?$/s.exec(line) ?? [];
  if (!name || name.endsWith(":")) throw new Error(problem);
  return { name, args: args ? objectIn(args, problem) : undefined };
}

function orderedPair(line: string) {
  const names = line.split(",").map((name) => name.trim());
  if (names.length !== 2 || names.includes("")) throw new Error(`Write each order as before,after, not “${line}”.`);
  return names;
}

/** Throws when a field cannot be read. */
export function pinningOf(form: FormData, kind: Kind, ref: string): Pinning {
  const { read, lines } = readerOf(form);
  const optional = (field: string) => read(field).trim() || undefined;
  const [name, rubric, schema] = [read("name").trim(), optional("rubric"), optional("schema")];
  const [model, provider] = [optional("judgeModel"), optional("judgeProvider")];
  if (!rubric && (model || provider))
    throw new Error("The judge needs a rubric. Write one, or clear its other fields.");
  const judge = rubric ? { rubric, threshold: Number(read("threshold")), model, provider } : undefined;
  const notCalled = lines("notCalled");
  if (kind === "trajectory") {
    const assertions = {
      sequence: read("sequence") as Api["RouteAssertions"]["sequence"],
      ignoreArgs: form.has("ignoreArgs"),
      notCalled,
      before: lines("before").map(orderedPair),
      judge,
    };
    return { kind, body: { ref, name, start: optional("start"), assertions } };
  }
  const tools = { called: lines("called").map(expectedCall), notCalled, exact: form.has("exact") };
  const assertions = {
    contains: lines("contains"),
    notContains: lines("notContains"),
    regex: lines("regex"),
    minSimilarity: Number(read("similarity")),
    jsonSchema: schema ? objectIn(schema, "The schema is not a JSON object. Correct it, or clear it.") : undefined,
    tools: tools.called.length > 0 || notCalled.length > 0 || tools.exact ? tools : undefined,
    judge,
  };
  return { kind, body: { ref, name, assertions } };
}
