import { keepPreviousData, useInfiniteQuery, useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { ApiError, get, request, segment } from "./client";
import type { Api, Page } from "./types";

export const useGet = <Result>(path: string, enabled = true) =>
  useQuery({ queryKey: [path], queryFn: () => get<Result>(path), enabled, placeholderData: keepPreviousData });

/** For history that can be removed while it is on screen. A query would otherwise keep the last data that it had. */
function useUntilRemoved<Result>(path: string, enabled = true) {
  const query = useGet<Result>(path, enabled);
  const isRemoved = query.error instanceof ApiError && query.error.status === 404;
  return { ...query, data: isRemoved ? undefined : query.data };
}

export function usePages<Item>(path: string, search: string) {
  const query = useInfiniteQuery({
    queryKey: [path, search],
    queryFn: ({ pageParam }) =>
      get<Page<Item>>(`${path}?${search}${pageParam && `&cursor=${segment(pageParam)}`}`).catch((error) => {
        // A run filter that names no run matches nothing.
        if (error instanceof ApiError && error.status === 404) return { items: [] as Item[], nextCursor: null };
        throw error;
      }),
    initialPageParam: "",
    getNextPageParam: (page) => page.nextCursor,
    placeholderData: keepPreviousData,
  });
  return { query, items: query.data?.pages.flatMap((page) => page.items) ?? [] };
}

export const useConversations = (search: string) => usePages<Api["Conversation"]>("/api/ui/conversations", search);
export const useRuns = (search: string) => usePages<Api["Run"]>("/api/ui/runs", search);
export const useSteps = (run: string) => usePages<Api["RunStep"]>("/api/run-steps", `run=${segment(run)}&limit=1000`);
export const useRun = (run: string) => useUntilRemoved<Api["Run"]>(`/api/runs/${segment(run)}`);
export const useTree = (ref: string, enabled: boolean) =>
  useUntilRemoved<Api["Tree"]>(`/api/ui/tree/${segment(ref)}`, enabled);
export const useInspection = (ref: string) => useUntilRemoved<Api["Inspection"]>(`/api/ui/inspection/${segment(ref)}`);
export const useNames = (enabled: boolean) => useGet<Record<string, string[]>>("/api/ui/names", enabled);
export const useHealth = () => useGet<Api["Health"]>("/health");
export const useDemo = () => useGet<Api["DemoStatus"]>("/api/demo-status");
export const useComparison = (a: string, b: string) =>
  useUntilRemoved<Api["Comparison"]>(`/api/diff?a=${segment(a)}&b=${segment(b)}`, Boolean(a && b));

export const fetchCurl = (ref: string) => get<string>(`/api/ui/curl/${segment(ref)}`);

/** A mutation after which everything on screen is fetched again. */
export function useChange<Input, Result>(change: (input: Input) => Promise<Result>) {
  const client = useQueryClient();
  return useMutation({ mutationFn: change, onSettled: () => void client.invalidateQueries() });
}

export const useTagging = () =>
  useChange(({ name, ref }: { name: string; ref?: string }) =>
    request(ref ? "PUT" : "DELETE", `/api/tags/${segment(name)}`, ref ? { ref } : undefined),
  );
