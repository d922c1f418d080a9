import { useQuery } from "@tanstack/react-query";
import { useEffect } from "react";
import { get, segment } from "../api/client";
import type { Api } from "../api/types";

const PAUSE_BETWEEN_READINGS_MS = 1000;

/** For a report that reads a whole run. It is fetched again when that run changes, and not whenever the store does. */
function useRunReport<Report>(path: string, run: Api["Run"]) {
  const { attempts } = run.totals;
  const query = useQuery({
    queryKey: [path],
    queryFn: async () => ({ attempts, report: await get<Report>(path) }),
    staleTime: "static",
  });
  const { data, error, isFetching, refetch } = query;
  const isBehind = data !== undefined && data.attempts !== attempts && !isFetching;
  useEffect(() => {
    if (!isBehind) return;
    const timer = window.setTimeout(() => void refetch(), PAUSE_BETWEEN_READINGS_MS);
    return () => window.clearTimeout(timer);
  }, [isBehind, refetch]);
  return { data: data?.report, error, refetch };
}

export const useExplanation = (run: Api["Run"]) =>
  useRunReport<Api["Explanation"]>(`/api/explain?ref=${segment(`run:${run.id}`)}`, run);

/** Null if nothing was offloaded. */
export const useOffloadSavings = (run: Api["Run"]) =>
  useRunReport<Api["OffloadSavings"] | null>(`/api/offload-savings?run=${segment(run.id)}`, run);
