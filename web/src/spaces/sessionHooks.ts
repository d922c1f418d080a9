// Fetching and changes for finding, renaming and tidying sessions and spaces.

import { useQuery, useQueryClient } from "@tanstack/react-query";
import { useEffect, useRef } from "react";
import { ApiError, get, request, segment } from "../api/client";
import { useChange, usePages } from "../api/hooks";
import type { Api } from "../api/types";

export type Named = { kind: "space" | "session"; name: string };

const POLL_MS = 2000;

const pathOf = ({ kind, name }: Named) => `/api/${kind}s/${segment(name)}`;

export const isNotFound = (error: Error | null) => error instanceof ApiError && error.status === 404;

export const useSessionSearch = (phrase: string) =>
  usePages<Api["SessionHit"]>("/api/search/sessions", `q=${segment(phrase)}`);

export const useLinkedTurns = (session: string) =>
  usePages<Api["LinkedTurn"]>(`/api/ui/sessions/${segment(session)}/turns`, "limit=50");

/** The name that a space or a session has now. */
export const useCurrentName = (kind: Named["kind"], id: string) =>
  useQuery({
    queryKey: ["current name", id],
    queryFn: async () => (await get<{ name: string }>(pathOf({ kind, name: id }))).name,
    gcTime: 0,
  });

export const useRenaming = (named: Named) =>
  useChange((name: string) => request<{ name: string }>("PATCH", pathOf(named), { name }));

export const useBranchRemoval = (space: string) =>
  useChange((branch: string) => request("DELETE", `/api/spaces/${segment(space)}/branches/${segment(branch)}`));

/** Saving, renaming and deleting store no attempt, so the pulse misses it when another process does them. */
export function useOutsideChanges() {
  const client = useQueryClient();
  const { data } = useQuery({
    queryKey: ["outside changes"],
    queryFn: () => get<string>("/api/ui/spaces/fingerprint"),
    refetchInterval: POLL_MS,
  });
  const last = useRef(data);
  useEffect(() => {
    if (last.current && last.current !== data) void client.invalidateQueries();
    last.current = data;
  }, [client, data]);
}
