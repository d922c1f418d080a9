// Where the segments go on the map.

import type { Api } from "../api/types";

/** `at` is its place in the capsule, from 0. `item` and `part` count from 1. */
export type Tile = Api["Segment"] & { at: number; item: number; part: number; parts: number };

const TILES_IN_A_ROW = 50;

function runsOf<Member>(all: Member[], keyOf: (member: Member) => unknown) {
  const runs = new Map<unknown, Member[]>();
  for (const member of all) runs.get(keyOf(member))?.push(member) ?? runs.set(keyOf(member), [member]);
  return [...runs.values()];
}

/** In npm ForkMind's capsules, each segment is an item. */
export function tilesOf(segments: Api["Segment"][]): Tile[] {
  let at = 0;
  return runsOf(segments, (segment) => segment.item ?? segment.id).flatMap((run, item) =>
    run.map((segment, part) => ({ ...segment, at: at++, item: item + 1, part: part + 1, parts: run.length })),
  );
}

export const itemsOf = (tiles: Tile[]) => runsOf(tiles, (tile) => tile.item);

export const bytesIn = (tiles: Tile[]) => tiles.reduce((sum, tile) => sum + tile.bytes, 0);

export const rolesOf = (tiles: Tile[]) =>
  runsOf(tiles, (tile) => tile.role)
    .map((run) => ({ role: run[0]?.role ?? "", bytes: bytesIn(run) }))
    .sort((a, b) => b.bytes - a.bytes);

/** The share of a row that one byte takes. More tiles get more rows, and none is wider than one. */
export function scaleOf(tiles: Tile[]) {
  const row = Math.max(
    1,
    bytesIn(tiles) / Math.ceil(tiles.length / TILES_IN_A_ROW),
    ...tiles.map((tile) => tile.bytes),
  );
  return 0.9 / row;
}

export const placeOf = ({ item, part, parts }: Tile) => `Item ${item}${parts > 1 ? `, part ${part} of ${parts}` : ""}`;
