import { keepPreviousData, useInfiniteQuery, useQuery, useQueryClient } from "@tanstack/react-query";
import { get, request, segment } from "../api/client";
import { useChange, useGet } from "../api/hooks";
import type { Api } from "../api/types";

export type Capsule = Api["Capsule"];

const ROOT = "/api/context";
const ROWS = 50;
const pathOf = (id: string) => `${ROOT}/${segment(id)}`;
const verificationKey = (id: string) => [`${pathOf(id)}/verify`];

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
export function useSegment(id: string, segmentId: string) {
  const client = useQueryClient();
  async function read() {
    const path = `${pathOf(id)}/segment/${segment(segmentId)}`;
    const piece = await get<Record<string, unknown> & { segmentNotes?: string[] }>(path);
    // The read healed the capsule, which outdates a verification.
    if (piece.segmentNotes) void client.resetQueries({ queryKey: verificationKey(id) });
    return piece;
  }
  return useQuery({ queryKey: [pathOf(id), segmentId], queryFn: read, staleTime: "static", gcTime: 0 });
}

/** It reads the whole store, which is too much work for every pulse. */
export const useHolders = (id: string) =>
  useQuery({
    queryKey: [`${pathOf(id)}/holders`],
    queryFn: () => get<Api["Holders"]>(`${pathOf(id)}/holders`),
    staleTime: "static",
    gcTime: 0,
  });

/** The refs of the attempts that it was made from. */
export const useSources = (id: string) => useGet<string[]>(`/api/ui/capsule-sources/${segment(id)}`);

export const useCapsuleStats = () => useGet<Api["CapsuleStats"]>(`${ROOT}/stats`);
export const useSync = () => useChange<void, Api["Synced"]>(() => request("POST", `${ROOT}/replicas/sync`));
export const useArchiving = () => useChange((asked: Api["SaveRequest"]) => request<Api["Saved"]>("POST", ROOT, asked));
/** Runs only on `refetch`. */
export const useVerification = (id: string) =>
  useQuery({
    queryKey: verificationKey(id),
    queryFn: () => request<Api["CapsuleCheck"]>("POST", `${pathOf(id)}/verify`),
    enabled: false,
    retry: false,
    gcTime: 0,
  });
export const useForgetting = () =>
  useChange(({ id, confirm }: { id: string; confirm: string }) =>
    request<Api["Forgotten"]>("DELETE", pathOf(id), { confirm }),
  );
