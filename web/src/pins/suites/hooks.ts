/** Fetching a suite's results, and running it. */
import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { get, post, request, segment } from "../../api/client";
import { useChange } from "../../api/hooks";
import type { Api } from "../../api/types";
import { checkKey } from "../../components/forms";
import { BOARD, type Kind, PATHS, rowsOf } from "../hooks";
import { suiteOf } from "./address";

export type Cell = Api["Cell"];
export type Scenario = Api["Scenario"];
export type PastResult = Api["PastResult"];
export type SuiteRun = { options: Api["MatrixOptions"]; key: string; judgeKey: string };
type Job = Api["SuiteJob"] | null;

const SUITE = "/api/ui/suite";
const RESULTS = "/api/tests/results";
const RUNNING_POLL_MS = 300;

const pathOf = (action: string, suite: string) => `${SUITE}/${action}?suite=${segment(suite)}`;

/** The past results of one suite, or of all, oldest first. */
export const usePastResults = (suite?: string) =>
  useQuery({
    queryKey: [RESULTS, suite],
    queryFn: () => get<PastResult[]>(suite === undefined ? RESULTS : `${RESULTS}?suite=${segment(suite)}`),
  });

/** A table is large and never changes, so the calls of a later run do not fetch it again. */
export const useTable = (run: string) =>
  useQuery({
    queryKey: [SUITE, "table", run],
    queryFn: () => get<Api["MatrixReport"]>(`${SUITE}/table?run=${segment(run)}`),
    staleTime: (query) => (query.state.data ? "static" : 0),
  });

export function useOpenedCell(run: string, { kind, name }: Scenario, { variant }: Cell) {
  const path = `${SUITE}/cell?${new URLSearchParams({ run, kind, name, variant })}`;
  return useQuery({ queryKey: [path], queryFn: () => get<Api["OpenedCell"]>(path) });
}

export const useJob = (suite: string) =>
  useQuery({
    queryKey: [SUITE, "job", suite],
    queryFn: () => get<Job>(pathOf("job", suite)),
    staleTime: 0,
    refetchInterval: ({ state }) => state.data?.state === "running" && RUNNING_POLL_MS,
  });

function send<Result>(action: string, suite: string, { options, key, judgeKey }: SuiteRun) {
  const headers = judgeKey ? { "x-forkmind-judge-key": judgeKey } : undefined;
  return post<Result>(pathOf(action, suite), { body: options, key, headers });
}

/** Throws if a typed key would go to more than one provider. */
async function checkKeys(suite: string, { options, key, judgeKey }: SuiteRun) {
  checkKey(key + judgeKey);
  if (!key) return;
  const pins = rowsOf(await get<Api["BoardSection"][]>(BOARD)).map((row) => row.pin);
  const pinnedTo = pins.filter((pin) => suiteOf(pin.name) === suite).map((pin) => pin.provider);
  const providers = new Set(options.variants?.flatMap((variant) => variant.provider ?? pinnedTo));
  if (providers.size > 1)
    throw new Error(
      "This run goes to several providers, and a key is for one. " +
        "Choose a provider and leave out the tests as pinned, or use the server's own keys.",
    );
}

export const useEstimating = (suite: string) =>
  useMutation({
    mutationFn: async (run: SuiteRun) => {
      await checkKeys(suite, run);
      return send<Api["MatrixEstimate"]>("estimate", suite, run);
    },
  });

/** A change to a suite's job, whose answer is the job as it then stands. */
function useJobChange<Input>(suite: string, change: (input: Input) => Promise<Job>) {
  const client = useQueryClient();
  return useMutation({ mutationFn: change, onSuccess: (job) => client.setQueryData([SUITE, "job", suite], job) });
}

export const useStarting = (suite: string) => useJobChange(suite, (run: SuiteRun) => send<Job>("job", suite, run));
export const useCancelling = (suite: string) => useJobChange(suite, () => post<Job>(pathOf("cancel", suite), {}));

export const useRunPinning = () =>
  useChange(({ kind, body }: { kind: Kind; body: Api["RunTrajectoriesRequest" | "RunCasesRequest"] }) =>
    request<Api["PinnedRun"]>("POST", `${PATHS[kind]}/pin-run`, body),
  );
