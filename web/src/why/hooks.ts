/** Fetching and changing blames. */
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { ApiError, get, post, request, segment } from "../api/client";
import { useChange } from "../api/hooks";
import type { Api } from "../api/types";
import type { Job, Report } from "./types";

const JOBS = "/api/blame/jobs";
const REPORTS = "/api/blame/reports";
const POLL_MS = 250;
const SLOW_POLL_MS = 1000;
const TYPING_PAUSE_MS = 200;

/** `isCurrent` is false while the estimate on screen is that of an earlier question. */
export function useEstimate(asked: Api["BlameRequest"]) {
  const typed = JSON.stringify(asked);
  const [settled, setSettled] = useState(typed);
  useEffect(() => {
    const timer = window.setTimeout(() => setSettled(typed), TYPING_PAUSE_MS);
    return () => window.clearTimeout(timer);
  }, [typed]);
  const { data, error, isPlaceholderData } = useQuery({
    queryKey: ["/api/blame/estimate", settled],
    queryFn: () => request<Api["BlameEstimate"]>("POST", "/api/blame/estimate", JSON.parse(settled)),
    placeholderData: keepPreviousData,
  });
  return { data, error, isCurrent: typed === settled && data !== undefined && !isPlaceholderData && !error };
}

export const useStarting = () =>
  useChange(({ body, key }: { body: Api["BlameRequest"]; key: string }) => post<Job>(JOBS, { body, key }));

export const useJob = (id: string) =>
  useQuery({
    queryKey: [JOBS, id],
    queryFn: () => get<Job>(`${JOBS}/${segment(id)}`),
    refetchInterval: ({ state }) => state.data?.state === "running" && (state.error ? SLOW_POLL_MS : POLL_MS),
  });

export const useRunningJobs = () =>
  useQuery({
    queryKey: [JOBS],
    queryFn: () => get<Job[]>(`${JOBS}?running=true`),
    refetchInterval: ({ state }) => Boolean(state.data?.length) && SLOW_POLL_MS,
  });

export const useCancelling = (id: string) => useChange(() => request<Job>("POST", `${JOBS}/${segment(id)}/cancel`));

/** A report goes when a call that it quotes is removed, and must then leave the screen too. */
export function useReport(id: string) {
  const query = useQuery({
    queryKey: [REPORTS, id],
    queryFn: () => get<Report>(`${REPORTS}/${segment(id)}`),
    enabled: id !== "",
  });
  const isRemoved = query.error instanceof ApiError && query.error.status === 404;
  return { ...query, data: isRemoved ? undefined : query.data };
}

/** `running` is how many blames are under way. One that ends stores a report, and may record no call to tell of it. */
export const useReportsOf = (ref: string, running: number) =>
  useQuery({ queryKey: [REPORTS, ref, running], queryFn: () => get<Report[]>(`${REPORTS}?ref=${segment(ref)}`) });

export const usePinningReport = (id: string) =>
  useChange((name: string) => request<Api["Pin"]>("POST", `${REPORTS}/${segment(id)}/pin`, { name }));
