// The branch tree: a row for each checkpoint, newest first, and a lane for each branch.

import type { Checkpoint } from "./hooks";

export const ROW = 48;
const LANE = 16;
const COLOURS = ["--accent", "--warn", "--teal", "--good", "--bad"];

type Span = { top: number; bottom: number };

/** `checkpoints` have parents before their children. Branches that do not overlap share a lane. */
export function layOut(checkpoints: Checkpoint[]) {
  const rows = new Map([...checkpoints].reverse().map((checkpoint, row) => [checkpoint.id, { checkpoint, row }]));
  const spans = new Map<string, Span>();
  function reach(branch: string, row: number) {
    const span = spans.get(branch) ?? { top: row, bottom: row };
    spans.set(branch, { top: Math.min(span.top, row), bottom: Math.max(span.bottom, row) });
  }
  const links = [...rows.values()].reverse().flatMap((child) => {
    reach(child.checkpoint.branch, child.row);
    return child.checkpoint.parents.flatMap((id, at) => {
      const parent = rows.get(id);
      if (!parent) return [];
      // A merge runs down the lane of what was merged, and any other link down the child's.
      const branch = (at ? parent : child).checkpoint.branch;
      reach(branch, at ? child.row : parent.row);
      return [{ child, parent, branch }];
    });
  });

  const lanes: Span[][] = [];
  const places = new Map<string, { x: number; colour: string }>();
  for (const [branch, span] of spans) {
    let lane = lanes.findIndex((taken) => taken.every((other) => other.bottom < span.top || other.top > span.bottom));
    if (lane < 0) lane = lanes.length;
    lanes[lane] = [...(lanes[lane] ?? []), span];
    places.set(branch, { x: (lane + 1) * LANE, colour: `var(${COLOURS[places.size % COLOURS.length]})` });
  }
  const placeOf = (branch: string) => places.get(branch) ?? { x: LANE, colour: "var(--muted)" };
  const pointOf = ({ checkpoint, row }: { checkpoint: Checkpoint; row: number }) => ({
    ...placeOf(checkpoint.branch),
    y: (row + 0.5) * ROW,
  });

  const edges = links.map(({ child, parent, branch }) => {
    const [from, to, { x, colour }] = [pointOf(child), pointOf(parent), placeOf(branch)];
    const leave = `Q${x} ${from.y} ${x} ${from.y + ROW / 2}`;
    return { colour, path: `M${from.x} ${from.y}${leave}V${to.y - ROW / 2}Q${x} ${to.y} ${to.x} ${to.y}` };
  });
  const dots = [...rows.values()].map((row) => ({ checkpoint: row.checkpoint, ...pointOf(row) }));
  return { dots, edges, width: (lanes.length + 1) * LANE, placeOf };
}

/** Whether `id` is that checkpoint or one of its ancestors. */
export function holds(checkpoints: Checkpoint[], holder: string, id: string) {
  const held = new Set([holder]);
  for (const checkpoint of [...checkpoints].reverse())
    if (held.has(checkpoint.id)) for (const parent of checkpoint.parents) held.add(parent);
  return held.has(id);
}
