import { useEffect, useRef } from "react";
import { useCancellable } from "../api/cancelling";
import { post, request, segment } from "../api/client";
import { useChange, useGet, usePages } from "../api/hooks";
import type { Api, Page } from "../api/types";
import { checkKey } from "../components/forms";

export type Session = Api["Session"];
export type Checkpoint = Api["Checkpoint"];
export type SpaceView = Api["SpaceView"];
export type Turn = Api["ChatTurn"];

const SPACES = "/api/spaces?limit=1000";

export const sessionPath = (name: string) => `/api/sessions/${segment(name)}`;
const spacePath = (name: string) => `/api/spaces/${segment(name)}`;

export const useProviders = () => useGet<Api["Providers"]>("/api/providers");
export const useSpaces = () => useGet<Page<Api["Space"]>>(SPACES);
export const useSessions = (author = "") =>
  usePages<Session>("/api/sessions", `limit=100${author && `&author=${segment(author)}`}`);
export const useSession = (name: string) => useGet<Session>(sessionPath(name));
export const useSpace = (name: string | null, branch = "main") =>
  useGet<SpaceView>(`${spacePath(name ?? "")}?branch=${segment(branch)}`, name !== null);
export const useDiff = (a: string, b: string) =>
  useGet<Api["CheckpointDiff"]>(`/api/checkpoints/compare?a=${a}&b=${b}`);
/** The refs of the attempts that a checkpoint came from. */
export const useSources = (checkpoint: string) => useGet<string[]>(`/api/ui/checkpoint-sources/${checkpoint}`);
export const useMergePreview = (a: string, b: string) => useGet<Api["State"]>(`/api/ui/merge-preview?a=${a}&b=${b}`);

export const useSessionContext = (name: string, provider: string, model: string) =>
  useGet<Api["SessionContext"]>(
    `${sessionPath(name)}/context?${new URLSearchParams(provider && model ? { provider, model } : {})}`,
  );

export const useNewSpace = () => useChange((name: string) => request<Api["Space"]>("POST", "/api/spaces", { name }));
export const useNewSession = () =>
  useChange((asked: Api["NewSession"]) => request<Session>("POST", "/api/sessions", asked));
export const useDeletion = (kind: "space" | "session") =>
  useChange((name: string) => request("DELETE", `/api/${kind}s/${segment(name)}?yes=true`));
export const useAttaching = (name: string) =>
  useChange((asked: Api["SessionChange"]) => request<Session>("PATCH", sessionPath(name), asked));
export const useForking = (checkpoint: string) =>
  useChange((name: string) => request<Session>("POST", `/api/checkpoints/${checkpoint}/fork`, { name }));
export const useMerging = () =>
  useChange((asked: Api["MergeRequest"]) => request<Checkpoint>("POST", "/api/checkpoints/merge", asked));

/** Without a checkpoint, it unmounts. */
const mount = ({ session, checkpoint }: { session: string; checkpoint?: string }) =>
  request<Session>(checkpoint ? "PUT" : "DELETE", `${sessionPath(session)}/mount`, checkpoint && { checkpoint });

export const useMounting = () => useChange(mount);

/** A draft is cancelled when its form closes. */
export function useDrafting() {
  const drafting = useCancellable(({ key, ...body }: Api["DraftRequest"] & { key: string }, signal) => {
    checkKey(key);
    return post<Api["Draft"]>("/api/checkpoints/draft", { body, key, signal });
  });
  const cancel = useRef(drafting.cancel);
  useEffect(() => cancel.current, []);
  return drafting;
}

export const useSaving = (session: string) =>
  useChange((asked: { fields: Api["Draft"]; newBranch: boolean }) =>
    request<Checkpoint>("POST", "/api/checkpoints", { session, ...asked }),
  );
