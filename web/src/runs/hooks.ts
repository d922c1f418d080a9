import { keepPreviousData, useInfiniteQuery, useMutation, useQuery } from "@tanstack/react-query";
import { download, get, segment } from "../api/client";
import { useGet, usePages } from "../api/hooks";
import type { Api } from "../api/types";

export const useRunDetails = (run: string) =>
  useQuery({
    queryKey: ["/api/run-details", run],
    queryFn: () => get<Api["RunDetails"]>(`/api/run-details?run=${segment(run)}`),
  });

export const useOtherCalls = (run: string) =>
  usePages<Api["OtherCall"]>("/api/other-calls", `run=${segment(run)}&limit=500`);

export const useOtherCall = (run: string, number: number) =>
  useQuery({
    queryKey: ["/api/other-calls", run, number],
    queryFn: () => get<Api["OtherCallDetails"]>(`/api/other-calls/${number}?run=${segment(run)}`),
  });

/** A step or a run. With `against`, two runs. */
export type FilesOf = { subject: string; against?: string };

/** A page is null if no workspace was recorded. */
export function useFiles({ subject, against }: FilesOf) {
  const path = `/api/files?ref=${segment(subject)}${against ? `&against=${segment(against)}` : ""}`;
  return useInfiniteQuery({
    queryKey: [path],
    queryFn: ({ pageParam }) => get<Api["ChangedFiles"] | null>(`${path}&cursor=${segment(pageParam)}`),
    initialPageParam: "",
    getNextPageParam: (page) => page?.nextCursor,
  });
}

/** Null if no workspace was recorded. The last step's count stays while the next is fetched, so the tabs keep still. */
export const useFileCount = (step: string) =>
  useGet<Api["ChangedFiles"] | null>(`/api/files?ref=${segment(step)}&patches=none&limit=1`).data?.total ?? null;

export const inputUrl = (run: string) => `/api/run-input?run=${segment(run)}`;

export type ShareChoices = { run: string; files: boolean; redact: boolean };

const shareQuery = ({ run, files, redact }: ShareChoices) => `run=${segment(run)}&files=${files}&redact=${redact}`;

/** It reads the whole run, so it is fetched when the dialog opens, and not whenever the store changes. */
export function useShareListing(choices: ShareChoices) {
  const path = `/api/share?${shareQuery(choices)}`;
  return useQuery({
    queryKey: [path],
    queryFn: () => get<Api["ShareListing"]>(path),
    staleTime: "static",
    gcTime: 0,
    placeholderData: keepPreviousData,
  });
}

export const useShareDownload = (form: "page" | "file") =>
  useMutation({ mutationFn: (choices: ShareChoices) => download(`/api/share/${form}?${shareQuery(choices)}`) });
