import { useMutation, useMutationState, useQuery, useQueryClient } from "@tanstack/react-query";
import { get, request, segment } from "../api/client";
import { useChange, useGet } from "../api/hooks";
import type { AttemptRef } from "../api/refs";
import type { Api } from "../api/types";

export type Pin = Api["Pin"];
export type Kind = Pin["kind"];
export type Row = Api["BoardRow"];
export type Pinning =
  { kind: "case"; body: Api["CaseRequest"] } | { kind: "trajectory"; body: Api["TrajectoryRequest"] };
export type Running = { pins: Pin[]; options: Api["RunOptions"]; key: string; judgeKey: string };

export const KINDS = ["case", "trajectory"] as const;
export const PATHS = { case: "/api/regressions", trajectory: "/api/trajectories" };
export const BOARD = "/api/ui/tests";
const RUNNING_POLL_MS = 300;
const IDLE_POLL_MS = 3000; // A test's file, or its prompt file, may be edited at any time.
const mutationKey = ["run tests"];

export const rowsOf = (sections: Api["BoardSection"][] = []) => sections.flatMap((section) => section.rows);

/** What is pinned, with the verdicts that the server holds. `isStarting` says that a run has just been asked for. */
export const useBoard = (isStarting = false) =>
  useQuery({
    queryKey: [BOARD],
    queryFn: () => get<Api["BoardSection"][]>(BOARD),
    staleTime: 0,
    refetchInterval: ({ state }) =>
      isStarting || rowsOf(state.data).some((row) => row.running) ? RUNNING_POLL_MS : IDLE_POLL_MS,
  });

export const usePathTo = (ref: AttemptRef) => useGet<Api["PathStep"][]>(`${BOARD}/path/${segment(ref)}`);

/** A change to the tests, which stays pending until the rows show it. */
function useBoardChange<Input, Result>(change: (input: Input) => Promise<Result>) {
  const client = useQueryClient();
  return useMutation({ mutationFn: change, onSettled: () => client.invalidateQueries({ queryKey: [BOARD] }) });
}

export const usePinning = () => useBoardChange(({ kind, body }: Pinning) => request<Pin>("POST", PATHS[kind], body));
export const useAccepting = ({ kind, name }: Pin) =>
  useBoardChange((ref: AttemptRef) => request<Pin>("POST", `${PATHS[kind]}/accept`, { name, ref }));
export const useCancelling = () => useBoardChange(() => request("POST", `${BOARD}/cancel`));
export const useRemoval = () =>
  useChange((pin: Pin) =>
    request<Pin>("DELETE", `${PATHS[pin.kind]}/${segment(/^\.\.?$/.test(pin.name) ? pin.id : pin.name)}`),
  );

/** Returns the refusals. Cases and trajectories run apart, so one kind can be refused while the other reports. */
async function run({ pins, options, key, judgeKey }: Running): Promise<string[]> {
  const headers = judgeKey ? { "x-forkmind-judge-key": judgeKey } : undefined;
  const refusals: string[] = [];
  async function runKind(kind: Kind) {
    const only = pins.filter((pin) => pin.kind === kind).map((pin) => pin.name);
    if (only.length === 0) return;
    await request("POST", `${BOARD}/run/${kind}`, { ...options, only }, key, headers).catch((error) =>
      refusals.push(error.message),
    );
  }
  await Promise.all(KINDS.map(runKind));
  return refusals;
}

/** The runs that this page has started. The server goes on with them whatever the page does. */
export function useTestRuns() {
  const client = useQueryClient();
  const { mutate } = useMutation({
    mutationKey,
    mutationFn: run,
    onSettled: () => client.invalidateQueries({ queryKey: [BOARD] }),
  });
  const runs = useMutationState({ filters: { mutationKey }, select: ({ state }) => state });
  return {
    start: mutate,
    isPending: runs.some(({ status }) => status === "pending"),
    refusals: (runs.at(-1)?.data ?? []) as string[],
  };
}
