import { type CSSProperties, useMemo } from "react";
import { time } from "../format";
import { titleOf } from "./fields";
import type { SpaceView } from "./hooks";
import { layOut, ROW } from "./layout";

type Props = {
  space: SpaceView;
  selected?: string;
  current?: string | null;
  author?: string;
  onSelect: (id: string) => void;
};

/** `current` is the checkpoint that a session works from. With `author`, only that author's are drawn. */
export function Tree({ space, selected, current, author, onSelect }: Props) {
  const { dots, edges, width, placeOf } = useMemo(
    () => layOut(space.checkpoints.filter((checkpoint) => !author || checkpoint.author === author)),
    [space.checkpoints, author],
  );
  const hasSeveralAuthors = new Set(space.checkpoints.map((checkpoint) => checkpoint.author)).size > 1;
  return (
    <section className="branch-tree" aria-label="Branch tree">
      <svg width={width} height={dots.length * ROW} aria-hidden="true">
        {edges.map(({ path, colour }, at) => (
          <path key={at} d={path} stroke={colour} />
        ))}
        {dots.map(({ checkpoint: { id, parents }, x, y, colour }) => (
          <circle key={id} cx={x} cy={y} r={4} stroke={colour} fill={parents.length > 1 ? "var(--page)" : colour} />
        ))}
      </svg>
      {dots.map(({ checkpoint }) => (
        <button
          key={checkpoint.id}
          type="button"
          style={{ height: ROW, paddingLeft: width }}
          aria-pressed={checkpoint.id === selected}
          onClick={() => onSelect(checkpoint.id)}
        >
          <span className="row">
            <span className="line">{titleOf(checkpoint)}</span>
            {Object.entries(space.branches).map(
              ([branch, head]) =>
                head === checkpoint.id && (
                  <span key={branch} className="chip" style={{ "--tone": placeOf(branch).colour } as CSSProperties}>
                    {branch}
                  </span>
                ),
            )}
            {checkpoint.id === current && <span className="chip good">in use</span>}
          </span>
          <span className="line muted small">
            <span className="mono">{checkpoint.id}</span> · {checkpoint.parents.length > 1 ? "merged into" : "on"}{" "}
            {checkpoint.branch} · {time(checkpoint.createdAt)}
            {hasSeveralAuthors && ` · by ${checkpoint.author}`}
          </span>
        </button>
      ))}
    </section>
  );
}
