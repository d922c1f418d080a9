// Places a conversation on a grid. A node's place depends only on older nodes, so new ones move nothing.

import type { Api, Summary } from "../api/types";

export type Item =
  | { kind: "node"; id: string; parentId: string | null; node: Summary }
  | { kind: "flight"; id: string; parentId: string | null; call: Api["InFlight"] }
  | { kind: "fold"; id: string; parentId: string | null; hidden: string[] };

export type Placed = Item & { lane: number; row: number };

const KEPT_AT_EACH_END = 2;
const SHORTEST_FOLD = 4;

/** From the root down to the node. */
export function ancestry(nodes: Summary[], id: string): Summary[] {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const path = new Set<Summary>();
  for (let node = byId.get(id); node && !path.has(node); node = byId.get(node.parentId ?? "")) path.add(node);
  return [...path].reverse();
}

export function childrenOf<Child extends { parentId: string | null }>(items: Child[]) {
  const children = new Map<string | null, Child[]>();
  for (const item of items) children.set(item.parentId, [...(children.get(item.parentId) ?? []), item]);
  return children;
}

/** The middles of long unbranched stretches in which nothing stands out. Between `stops`, whole stretches are folded. */
export function findFolds(nodes: Summary[], selected: string, stops?: Map<string, unknown>): string[][] {
  const children = childrenOf(nodes);
  const isPlain = (node: Summary) =>
    children.get(node.id)?.length === 1 && node.id !== selected && node.state === "complete" && !node.tags.length;
  const plain = new Set(nodes.filter((node) => isPlain(node) && !stops?.has(node.id)).map((node) => node.id));
  const folds = [];
  for (const start of nodes.filter((node) => plain.has(node.id) && !plain.has(node.parentId ?? ""))) {
    const stretch = [];
    for (let id = start.id; plain.has(id); id = children.get(id)?.[0]?.id ?? "") stretch.push(id);
    const middle = stops ? stretch : stretch.slice(KEPT_AT_EACH_END, -KEPT_AT_EACH_END);
    if (middle.length >= (stops ? 2 : SHORTEST_FOLD)) folds.push(middle);
  }
  return folds;
}

function itemsOf(nodes: Summary[], inFlight: Api["InFlight"][], folds: string[][]): Item[] {
  const foldOf = new Map(folds.flatMap((fold) => fold.map((id) => [id, fold] as const)));
  const shownAs = (id: string | null) => (id && foldOf.has(id) ? `fold-${foldOf.get(id)?.[0]}` : id);
  const items = new Map<string, Item>();
  for (const node of nodes) {
    const [hidden, parentId] = [foldOf.get(node.id), shownAs(node.parentId)];
    if (!hidden) items.set(node.id, { kind: "node", id: node.id, parentId, node });
    else if (hidden[0] === node.id)
      items.set(`fold-${node.id}`, { kind: "fold", id: `fold-${node.id}`, parentId, hidden });
  }
  const known = new Set<string | null>(nodes.map((node) => node.id));
  for (const call of inFlight.filter(
    (call) => !known.has(call.id) && (known.has(call.parentId) || known.has(call.origin)),
  )) {
    items.set(call.id, { kind: "flight", id: call.id, parentId: shownAs(call.parentId), call });
  }
  return [...items.values()];
}

/** A first child goes straight below its parent, and any other starts a lane. */
export function place(nodes: Summary[], inFlight: Api["InFlight"][], folds: string[][]): Map<string, Placed> {
  const items = itemsOf(nodes, inFlight, folds);
  const byId = new Map(items.map((item) => [item.id, item]));
  const placed = new Map<string, Placed>();
  const continued = new Set<string>();
  let lanes = 0;
  for (const last of items) {
    const waiting = new Set<Item>(); // A child can be stored before its parent.
    let up: Item | undefined = last;
    for (; up && !placed.has(up.id) && !waiting.has(up); up = byId.get(up.parentId ?? "")) waiting.add(up);
    for (const item of [...waiting].reverse()) {
      const parent = placed.get(item.parentId ?? "");
      const lane = parent && !continued.has(parent.id) ? parent.lane : lanes++;
      if (parent) continued.add(parent.id);
      placed.set(item.id, { ...item, lane, row: parent ? parent.row + 1 : 0 });
    }
  }
  return placed;
}
