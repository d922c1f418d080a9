import { useQuery } from "@tanstack/react-query";
import { ApiError, get, request, segment } from "../api/client";
import { useChange } from "../api/hooks";
import type { Api } from "../api/types";

export type FanOut = Api["FanOut"];
export type Result = Api["AgentResult"];

const ROOT = "/api/live";
const POLL_MS = 2000;
const pathOf = (agent: string) => `${ROOT}/agents/${segment(agent)}`;

/** An agent can end or write a file without a call, so the store's pulse is not enough. */
const usePolled = <Value>(path: string) =>
  useQuery({ queryKey: [path], queryFn: () => get<Value>(path), refetchInterval: POLL_MS });

export const useAgentTrees = () => usePolled<Api["LiveFamily"][]>(ROOT);
export const useFanOuts = () => usePolled<FanOut[]>(`${ROOT}/snapshots`);

/** One fan-out that is not among the newest, or null if there is no such one. */
export const useUnlistedFanOut = (snapshot: string, enabled: boolean) =>
  useQuery({
    queryKey: [`${ROOT}/snapshots`, snapshot],
    queryFn: () =>
      get<FanOut>(`${ROOT}/snapshots/${segment(snapshot)}`).catch((error) => {
        if (error instanceof ApiError && error.status === 404) return null;
        throw error;
      }),
    enabled,
    gcTime: 0,
  });

export const useLog = (agent: string) => usePolled<Api["Log"]>(`${pathOf(agent)}/log`);

/** Names repeat between fan-outs. `control` is taken to be that of the other side's. */
export function useDiff(snapshot: string, a: string, b: string) {
  const ref = (name: string) => segment(name === "control" ? name : `${snapshot}/${name}`);
  const path = `${ROOT}/diff?a=${ref(a)}&b=${ref(b)}`;
  // It saves the whole fan-out's results, which is too much work for every pulse.
  return useQuery({ queryKey: [path], queryFn: () => get<Api["AgentDiff"]>(path), staleTime: "static", gcTime: 0 });
}

const useAction = <Body, Value>(agent: string, verb: string) =>
  useChange((body: Body) => request<Value>("POST", `${pathOf(agent)}/${verb}`, body));

export const useBranching = (agent: string) => useAction<Api["BranchRequest"], Api["LiveSnapshot"]>(agent, "branch");
export const useHinting = (agent: string) => useAction<Api["HintRequest"], unknown>(agent, "hint");
export const useKeeping = (agent: string) => useAction<Api["KeepRequest"], Api["Kept"]>(agent, "keep");
export const useKilling = (agent: string) => useAction<void, unknown>(agent, "kill");
export const useRemoval = (id: string) => useChange<void, unknown>(() => request("DELETE", `${ROOT}/${segment(id)}`));
export const useSpawning = (snapshot: string) =>
  useChange(({ lines, count }: { lines: string[]; count?: number }) =>
    // Within a promise, so that a bad line is shown as any other refusal is.
    Promise.resolve(lines)
      .then(hintsOf)
      .then((hints) => request("POST", `${ROOT}/snapshots/${segment(snapshot)}/spawn`, { hints, count })),
  );

function hintsOf(lines: string[]) {
  const hints = new Map<string, string>();
  for (const line of lines) {
    const [, name, text] = /^([^=]+?)\s*=\s*(.*)$/.exec(line) ?? [];
    if (!name) throw new Error(`"${line}" has no name. Write it as NAME=HINT.`);
    if (hints.has(name)) throw new Error(`Two lines are named ${name}. Rename one.`);
    hints.set(name, text ?? "");
  }
  return Object.fromEntries(hints);
}
