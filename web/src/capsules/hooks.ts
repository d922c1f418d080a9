import { keepPreviousData, useInfiniteQuery, useMutation, useQuery } from "@tanstack/react-query";
import { get, request, segment } from "../api/client";
import { useChange, useGet } from "../api/hooks";
import type { Api } from "../api/types";

export type Capsule = Api["Capsule"];

const ROOT = "/api/context";
const ROWS = 50;
const pathOf = (id: string) => `${ROOT}/${segment(id)}`;

export function useCapsules(text: string) {
  const query = useInfiniteQuery({
    queryKey: [ROOT, text],
    queryFn: ({ pageParam }) =>
      get<Api["CapsulePage"]>(
        `${ROOT}?limit=${ROWS}&q=${segment(text)}${pageParam && `&cursor=${segment(pageParam)}`}`,
      ),
    initialPageParam: "",
    getNextPageParam: (page) => page.nextCursor,
    placeholderData: keepPreviousData,
  });
  return { query, items: query.data?.pages.flatMap((page) => page.capsules) ?? [] };
}

/** From the list, since `/digest` would decrypt every segment, and refuses a locked or damaged capsule. */
export function useCapsule(id: string) {
  const query = useGet<Api["CapsulePage"]>(`${ROOT}?q=${segment(id)}`);
  const matches = query.data?.capsules ?? [];
  return {
    query,
    capsule: matches.find((capsule) => capsule.id === id) ?? matches.find((capsule) => capsule.aliases.includes(id)),
  };
}

/** A segment never changes, and its plaintext is kept only while it is shown. */
export const useSegment = (id: string, segmentId: string) =>
  useQuery({
    queryKey: [pathOf(id), segmentId],
    queryFn: () => get<Record<string, unknown>>(`${pathOf(id)}/segment/${segment(segmentId)}`),
    staleTime: "static",
    gcTime: 0,
  });

export const useCapsuleStats = () => useGet<Api["CapsuleStats"]>(`${ROOT}/stats`);
export const useSync = () => useChange<void, Api["Synced"]>(() => request("POST", `${ROOT}/replicas/sync`));
export const useArchiving = () => useChange((asked: Api["SaveRequest"]) => request<Api["Saved"]>("POST", ROOT, asked));
export const useVerification = (id: string) =>
  useMutation({ mutationFn: () => request<Api["CapsuleCheck"]>("POST", `${pathOf(id)}/verify`) });
export const useForgetting = () =>
  useChange(({ id, confirm }: { id: string; confirm: string }) =>
    request<Api["Forgotten"]>("DELETE", pathOf(id), { confirm }),
  );
