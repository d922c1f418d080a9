// Between the pin form's fields and the assertions that the API takes.

import type { AttemptRef } from "../api/refs";
import type { Api } from "../api/types";
import { jsonOrText, readerOf, unixLines } from "../components/forms";
import { checkedTools } from "../gaps/mark";
import type { Kind, Pinning, Row } from "./hooks";

/** The text of each field, by its name. A ticked checkbox has "on". */
export type Texts = Record<string, string>;

const linesOf = (entries: string[] = []) => entries.join("\n");
const tick = (isOn?: boolean) => (isOn ? "on" : "");

/** A call as `--tool` takes it. Arguments that are not JSON cannot be demanded. */
const callAsLine = ({ name, args }: Api["ExpectedCall"]) =>
  !args || Object.keys(args).length === 0 || "_raw" in args ? name : `${name}:${JSON.stringify(args)}`;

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

/** What the form starts from: the checks of the test that it replaces, or else the answer's own tool calls. */
export function startingTexts(earlier: Row | undefined, turn: Api["Turn"]): Texts {
  const answer = earlier?.assertions;
  const route = earlier?.routeAssertions;
  const judge = (answer ?? route)?.judge;
  const called = answer ? (answer.tools?.called ?? []) : turn.toolCalls;
  return {
    contains: linesOf(answer?.contains),
    notContains: linesOf(answer?.notContains),
    regex: linesOf(answer?.regex),
    similarity: String(answer ? (answer.minSimilarity ?? 0) : 0.3),
    called: linesOf(called.map(callAsLine)),
    exact: tick(answer?.tools?.exact),
    schema: answer?.jsonSchema ? JSON.stringify(answer.jsonSchema) : "",
    sequence: route?.sequence ?? "exact",
    ignoreArgs: tick(route?.ignoreArgs),
    stubMissing: tick(route?.stubMissing),
    before: linesOf(route?.before?.map((pair) => pair.join(","))),
    notCalled: linesOf((answer?.tools ?? route)?.notCalled),
    rubric: judge?.rubric ?? "",
    threshold: String(judge?.threshold ?? 0.7),
    judgeModel: judge?.model ?? "",
    judgeProvider: judge?.provider ?? "",
  };
}

function judgeOf(form: FormData, earlier?: Api["Judge"] | null): Api["Judge"] | undefined {
  const { read } = readerOf(form);
  const optional = (field: string) => read(field).trim() || undefined;
  const [rubric, model, provider] = [optional("rubric"), optional("judgeModel"), optional("judgeProvider")];
  if (!rubric && (model || provider))
    throw new Error("The judge needs a rubric. Write one, or clear its other fields.");
  if (!rubric) return undefined;
  // Only a file can name the judge's upstream, which would win over a newly chosen provider.
  const upstream = provider === (earlier?.provider ?? undefined) ? earlier?.upstream : undefined;
  return { rubric, threshold: Number(read("threshold")), model, provider, upstream };
}

/** The form has no fields for these. */
function keptChecks(earlier?: Api["Assertions"] | Api["RouteAssertions"] | null) {
  return { sampling: earlier?.sampling, limits: earlier?.limits, code: earlier?.code };
}

function routeAssertionsOf(form: FormData, earlier?: Api["RouteAssertions"] | null): Api["RouteAssertions"] {
  const { read, lines } = readerOf(form);
  return {
    sequence: read("sequence") as Api["RouteAssertions"]["sequence"],
    ignoreArgs: form.has("ignoreArgs"),
    stubMissing: form.has("stubMissing"),
    notCalled: lines("notCalled"),
    before: lines("before").map(orderedPair),
    judge: judgeOf(form, earlier?.judge),
    results: earlier?.results,
    ...keptChecks(earlier),
  };
}

function answerAssertionsOf(form: FormData, earlier?: Api["Assertions"] | null): Api["Assertions"] {
  const { read, lines } = readerOf(form);
  // An entry from a file may hold a line break, or end in a space. It stays whole while its field is unchanged.
  function entries(field: "contains" | "notContains" | "regex") {
    const kept = earlier?.[field];
    return kept && read(field) === unixLines(linesOf(kept)) ? kept : lines(field);
  }
  const schema = read("schema").trim();
  const tools = { called: lines("called").map(expectedCall), notCalled: lines("notCalled"), exact: form.has("exact") };
  return {
    contains: entries("contains"),
    notContains: entries("notContains"),
    regex: entries("regex"),
    minSimilarity: Number(read("similarity")),
    jsonSchema: schema ? objectIn(schema, "The schema is not a JSON object. Correct it, or clear it.") : undefined,
    tools: tools.called.length > 0 || tools.notCalled.length > 0 || tools.exact ? tools : undefined,
    judge: judgeOf(form, earlier?.judge),
    never: earlier?.never,
    ...keptChecks(earlier),
  };
}

type Subject = { kind: Kind; ref: AttemptRef; start?: AttemptRef; earlier?: Row };

/** Throws when a field cannot be read. `earlier` is the test that is being replaced. */
export function pinningOf(form: FormData, { kind, ref, start, earlier }: Subject): Pinning {
  const { read } = readerOf(form);
  const common = {
    ref,
    name: read("name").trim(),
    systemFile: read("systemFile").trim() || earlier?.pin.systemFile,
    tools: checkedTools(read("tools")),
    model: read("model").trim() || undefined,
  };
  if (kind === "case") return { kind, body: { ...common, assertions: answerAssertionsOf(form, earlier?.assertions) } };
  return { kind, body: { ...common, start, assertions: routeAssertionsOf(form, earlier?.routeAssertions) } };
}
