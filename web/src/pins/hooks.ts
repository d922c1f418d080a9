import { useMutation, useMutationState } from "@tanstack/react-query";
import { request, segment } from "../api/client";
import { useChange, useGet } from "../api/hooks";
import type { Api } from "../api/types";

export type Pin = Api["Pin"];
export type Kind = Pin["kind"];
export type Pinning =
  { kind: "case"; body: Api["CaseRequest"] } | { kind: "trajectory"; body: Api["TrajectoryRequest"] };
export type Running = { pins: Pin[]; options: Api["RunOptions"]; key: string; judgeKey: string };
/** Cases and trajectories run apart, so one kind can be refused while the other reports. */
export type Outcome = { reports: Api["Report"][]; errors: string[] };

export const KINDS = ["case", "trajectory"] as const;
const PATHS = { case: "/api/regressions", trajectory: "/api/trajectories" };
const mutationKey = ["run tests"];

export const usePins = (kind: Kind) => useGet<Api["Pins"]>(PATHS[kind]);
export const usePinning = () => useChange(({ kind, body }: Pinning) => request<Pin>("POST", PATHS[kind], body));
export const useRemoval = () =>
  useChange((pin: Pin) =>
    request<Pin>("DELETE", `${PATHS[pin.kind]}/${segment(/^\.\.?$/.test(pin.name) ? pin.id : pin.name)}`),
  );

async function run({ pins, options, key, judgeKey }: Running): Promise<Outcome> {
  const outcome: Outcome = { reports: [], errors: [] };
  const headers = judgeKey ? { "x-forkmind-judge-key": judgeKey } : undefined;
  for (const kind of KINDS) {
    const only = pins.filter((pin) => pin.kind === kind).map((pin) => pin.name);
    if (only.length === 0) continue;
    await request<Api["Report"]>("POST", `${PATHS[kind]}/run`, { ...options, only }, key, headers).then(
      (report) => outcome.reports.push(report),
      (error) => outcome.errors.push(error.message),
    );
  }
  return outcome;
}

// Pinning a name again makes another test, to which the old results do not apply.
const isSame = (a: Pin, b: Pin) => a.kind === b.kind && a.name === b.name && a.createdAt === b.createdAt;

/** Runs go on, and their results are kept, while other views are open. A reload forgets them. */
export function useTestRuns() {
  const { mutate } = useMutation({ mutationKey, mutationFn: run, gcTime: Number.POSITIVE_INFINITY });
  const runs = useMutationState({
    filters: { mutationKey },
    select: ({ state }) => ({ asked: state.variables as Running, outcome: state.data as Outcome | undefined }),
  });
  function resultOf(pin: Pin) {
    const last = runs.filter(({ asked }) => asked.pins.some((other) => isSame(other, pin))).at(-1);
    const verdicts = last?.outcome?.reports.flatMap((report) => report.results);
    return {
      running: Boolean(last && !last.outcome),
      edit: last?.asked.options.edit,
      verdict: verdicts?.find((verdict) => verdict.kind === pin.kind && verdict.name === pin.name),
    };
  }
  return { start: mutate, resultOf, latest: runs.at(-1)?.outcome, busy: runs.some(({ outcome }) => !outcome) };
}

export type Result = ReturnType<ReturnType<typeof useTestRuns>["resultOf"]>;
