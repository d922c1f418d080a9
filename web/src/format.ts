import { segment } from "./api/client";
import type { Api } from "./api/types";

export const UNKNOWN = "–";

export const number = (value: number | null) => (value === null ? UNKNOWN : value.toLocaleString("en-US"));

export const count = (value: number, noun: string) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** A number to three digits, such as 12.3K, for an axis or an estimate. */
export const roughly = (value: number) =>
  value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });

export const percent = (fraction: number) =>
  fraction > 0 && fraction < 0.01 ? "<1%" : `${Math.round(100 * fraction)}%`;

export function dollars(cost: number | null) {
  if (cost === null) return UNKNOWN;
  if (cost >= 1 || cost === 0) return `$${cost.toFixed(2)}`;
  return `$${cost.toFixed(cost >= 0.001 ? 4 : cost >= 0.000001 ? 6 : 8)}`;
}

type CostTotal = { cost: number | null; unpriced: number };

/** Free calls beside unpriced ones say nothing of what was spent. */
export const isCostKnown = ({ cost, unpriced }: CostTotal) => cost !== null && (cost > 0 || unpriced === 0);

export function totalCost(totals: CostTotal) {
  if (!isCostKnown(totals)) return UNKNOWN;
  return dollars(totals.cost) + (totals.unpriced ? "+" : "");
}

export function duration(ms: number | null) {
  if (ms === null) return UNKNOWN;
  return ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

export function size(bytes: number) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 1024 ** 2 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 1024 ** 2).toFixed(1)} MiB`;
}

/** Totals that leave out `uncounted` answers are lower bounds. */
export function tokens(of: { inputTokens: number | null; outputTokens: number | null; uncounted?: number }) {
  if (!of.inputTokens && !of.outputTokens) return UNKNOWN;
  const more = of.uncounted ? "+" : "";
  return `${number(of.inputTokens)}${more} → ${number(of.outputTokens)}${more}`;
}

export const tokensInWords = (of: Parameters<typeof tokens>[0]) =>
  tokens(of) === UNKNOWN ? "tokens unreported" : `${tokens(of)} tokens`;

/** Where an answer came from, if the model did not give it then. */
export function answerSource(attempt: { servedFrom: string | null; drifted: boolean; dictated: boolean }) {
  if (attempt.dictated) return "dictated";
  if (attempt.drifted) return "served with drift";
  return attempt.servedFrom ? "served" : undefined;
}

export function time(timestamp: string) {
  const moment = new Date(timestamp);
  const today = moment.toDateString() === new Date().toDateString();
  const day = { month: "short", day: "numeric" } as const;
  return moment.toLocaleString([], { ...(today ? { second: "2-digit" } : day), hour: "2-digit", minute: "2-digit" });
}

export const describeCalls = (calls: Api["ToolCall"][]) =>
  calls.map((call) => `${call.name}(${JSON.stringify(call.args)})`).join("\n") || "No tool call";

/** The page of a node, at whichever attempt stands for it. A link to a step uses `stepUrl`. */
export const nodeUrl = (ref: string) => `/node/${segment(ref)}`;
export const runUrl = (run: string) => `/runs/${segment(run)}`;
export const capsuleUrl = (id: string) => `/capsules/${segment(id)}`;
export const compareUrl = (a: string, b: string) => `/compare?a=${segment(a)}&b=${segment(b)}`;
export const spaceUrl = (name: string) => `/spaces/${segment(name)}`;
export const sessionUrl = (name: string) => `/sessions/${segment(name)}`;
