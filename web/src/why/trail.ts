/** The path that a report's causes took through the graph. */
import type { Summary } from "../api/types";
import { ancestry } from "../graph/layout";
import type { Report } from "./types";

export type Stop = "cause" | "passed on" | "effect";

/** `stops` are the nodes at which something happened. `travelled` are those whose edge from their parent was taken. */
export type Trail = { stops: Map<string, Stop>; travelled: Set<string> };

const nodeId = (ref: string) => ref.split("@")[0] ?? "";

export function trailOf(report: Report, nodes: Summary[]): Trail {
  const stops = new Map<string, Stop>([[nodeId(report.ref), "effect"]]);
  const travelled = new Set<string>();
  for (const cause of report.causes) {
    const links = cause.via ?? [];
    for (const link of links) stops.set(nodeId(link.writtenBy), "passed on");
    for (const quote of [cause, ...links]) {
      const path = ancestry(nodes, nodeId(quote.ref)).map((node) => node.id);
      const start = path.indexOf(nodeId(quote.node));
      // A link's own step already follows the call that wrote it, so the edge into that step counts too.
      if (start >= 0) for (const id of path.slice(quote === cause ? start + 1 : start)) travelled.add(id);
    }
  }
  for (const cause of report.causes) stops.set(nodeId(cause.node), "cause");
  return { stops, travelled };
}
