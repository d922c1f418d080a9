/** Works out what to ask "Why?" of a failure: what the model did wrong, and what it should have done. */
import type { Api } from "../../api/types";

export type Question = { tool?: string; contains?: string; insteadTool?: string; insteadContains?: string };

type Call = { name: string; args?: unknown };
type Failure = { wrong: Api["Turn"]; right?: Api["Turn"]; opened: Api["OpenedCell"] };

const OPENING_WORDS = /^\s*(?:\S+\s+){0,4}\S+/;

const says = (turn: Api["Turn"], phrase: string) => turn.text.toLowerCase().includes(phrase.toLowerCase());
const argumentsOf = ({ args }: Call) => (typeof args === "object" && args ? args : {}) as Record<string, unknown>;
const isSame = (first: unknown, second: unknown) => JSON.stringify(first) === JSON.stringify(second);

/** The arguments of `call` that `other` does not have. */
const ownArguments = (call: Call, other: Call) =>
  Object.entries(argumentsOf(call)).filter(([name, value]) => !isSame(value, argumentsOf(other)[name]));

const asTool = (name: string, args: [string, unknown][]) =>
  args.length > 0 ? `${name}:${JSON.stringify(Object.fromEntries(args))}` : name;

const withoutNamesake = (calls: Call[], others: Call[]) =>
  calls.find((call) => others.every((other) => other.name !== call.name))?.name;

/** A call of the right tool with other arguments. Only those that differ are named. */
function otherArguments(made: Call[], wanted: Call[]): Question | undefined {
  const fits = (call: Call, target: Call) => call.name === target.name && ownArguments(target, call).length === 0;
  for (const target of wanted.filter((target) => !made.some((call) => fits(call, target)))) {
    const call = made.find((call) => call.name === target.name && !wanted.some((other) => fits(call, other)));
    if (!call) continue;
    const wrongArguments = ownArguments(call, target).filter(([name]) => name in argumentsOf(target));
    return { tool: asTool(call.name, wrongArguments), insteadTool: asTool(call.name, ownArguments(target, call)) };
  }
  return undefined;
}

/** `right` is the baseline's answer at the same step, if the failure has one. */
export function questionOf({ wrong, right, opened: { assertions, banned } }: Failure): Question {
  const made = wrong.toolCalls;
  const demanded = assertions?.tools?.called ?? [];
  const wanted = demanded.length > 0 ? demanded : (right?.toolCalls ?? []);
  const instead = {
    insteadTool: withoutNamesake(wanted, made),
    insteadContains: assertions?.contains?.find((phrase) => !says(wrong, phrase)),
  };
  const bannedCall = made.find((call) => banned.includes(call.name));
  if (bannedCall) return { tool: bannedCall.name, ...instead };
  const bannedPhrases = [...(assertions?.notContains ?? []), ...(assertions?.never?.contains ?? [])];
  const bannedPhrase = bannedPhrases.find((phrase) => says(wrong, phrase));
  if (bannedPhrase) return { contains: bannedPhrase, ...instead };
  const strayTool = withoutNamesake(made, wanted);
  if (strayTool) return { tool: strayTool, ...instead };
  if (made.length > 0) return otherArguments(made, wanted) ?? instead;
  // An opening that the baseline shares is not what went wrong. The form then asks for some words of the reply.
  const opening = OPENING_WORDS.exec(wrong.text)?.[0].trim() ?? "";
  return { contains: right && says(right, opening) ? "" : opening, ...instead };
}
