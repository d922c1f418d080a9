/** The hits of the address's search, within one conversation. */
import { useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { useSearchParams } from "wouter";
import { get, segment } from "../api/client";
import { refOf, stepUrl } from "../api/refs";
import type { Api } from "../api/types";
import { partsOf, patternOf, type Sought } from "./sought";

export const FILTER_NAMES = ["run", "model", "tool", "state", "author", "since", "until"];

/** The search and its filters, without the address's other parameters. */
function searchIn(params: URLSearchParams) {
  return new URLSearchParams([...params].filter(([name]) => name === "q" || FILTER_NAMES.includes(name)));
}

/** The page of a hit. The search goes along, unless it was for an id or a tag. */
export function hitUrl(hit: Api["Hit"], params: URLSearchParams) {
  const page = stepUrl(refOf(hit));
  if (hit.place === "ref") return page;
  const kept = searchIn(params);
  if (params.has("plain")) kept.set("plain", "1");
  return `${page}?${kept}`;
}

export function useHits(conversationId: string | undefined) {
  const [params] = useSearchParams();
  const path = `/api/ui/hits/${segment(conversationId ?? "")}?${searchIn(params)}`;
  const enabled = Boolean(conversationId && params.get("q"));
  return useQuery({ queryKey: [path], queryFn: () => get<Api["Hit"][]>(path), enabled });
}

/** What to mark in the open step. The server's match counts too, since it folds more: `strasse` finds `Straße`. */
export function useSought(hit: Api["Hit"] | undefined): Sought | undefined {
  const [params] = useSearchParams();
  const text = params.get("q");
  const match = hit && partsOf(hit).match;
  const place = hit?.place;
  const snippet = hit?.snippet;
  return useMemo(() => {
    if (!text) return undefined;
    return { pattern: patternOf(match ? [text, match] : [text]), place, snippet };
  }, [text, match, place, snippet]);
}
