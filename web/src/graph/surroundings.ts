// Which attempt each node shows while one step is open.

import { useLocation } from "wouter";
import { nameInAddress } from "../api/address";
import { segment } from "../api/client";
import { useGet } from "../api/hooks";
import type { Api, Summary } from "../api/types";

/** The ref in the page's address. */
export function useOpenRef() {
  useLocation();
  return nameInAddress();
}

export const useSurroundings = (ref: string) => useGet<Api["Surroundings"]>(`/api/ui/surroundings/${segment(ref)}`);

/** The same nodes, with those on the open step's path or in its run at the attempts that belong with it. */
export function seenFrom(around: Api["Surroundings"] | undefined, nodes: Summary[]): Summary[] {
  if (!around) return nodes;
  const belonging = new Map([...around.restOfRun, ...around.path].map((step) => [step.id, step]));
  return nodes.map((node) => belonging.get(node.id) ?? node);
}
