/** How a cell's and a variant's figures are put into words. */
import type { Api } from "../../api/types";
import { Status } from "../../components/States";
import { dollars, duration, number, percent, roughly } from "../../format";
import type { Cell } from "./hooks";

const STATES = { pass: "complete", fail: "error", error: "incomplete" } as const;
const WORDS = { pass: "passed", fail: "failed", error: "errored" };

/** A rate with any failure in it is never rounded up to 100%. */
export const passRate = (rate: number) => (rate > 0.99 && rate < 1 ? ">99%" : percent(rate));

const plural = (value: number, noun: string) => `${roughly(value)} ${noun}${value === 1 ? "" : "s"}`;

/** The means of one trial. */
export function meansOf({ steps, tokens, cost, durationMs }: Pick<Cell, "steps" | "tokens" | "cost" | "durationMs">) {
  if (steps == null) return "";
  const means = [
    plural(steps, "step"),
    tokens != null && plural(tokens, "token"),
    cost == null ? "cost unknown" : dollars(cost),
    durationMs != null && duration(durationMs),
  ];
  return means.flatMap((mean) => (mean ? mean.replaceAll(" ", "\u00a0") : [])).join(" · ");
}

export function CellStatus({ cell }: { cell: Cell }) {
  const { status, trials = 0, passed = 0, errored = 0 } = cell;
  if (status === "not_run") return <span className="status muted">not run</span>;
  const counts = trials > 1 && trials > errored ? `, ${passed} of ${trials - errored} passing` : "";
  const unanswered = errored > 0 && trials > errored ? `, ${errored} errored` : "";
  return <Status state={STATES[status]} label={WORDS[status] + counts + unanswered} />;
}

export function VariantStatus({ variant }: { variant: Api["VariantSummary"] }) {
  const { passed, failed, errored, notRun } = variant;
  const counts = [
    `${number(passed)} passed`,
    failed && `${number(failed)} failed`,
    errored && `${number(errored)} errored`,
    notRun && `${number(notRun)} not run`,
  ];
  const undecided = errored + notRun > 0 ? "incomplete" : "complete";
  return <Status state={failed ? "error" : undecided} label={counts.filter(Boolean).join(", ")} />;
}
