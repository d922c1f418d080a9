import { ChevronLeft, ChevronRight } from "lucide-react";
import { type KeyboardEvent, useEffect, useRef, useState } from "react";
import { count, number, size } from "../format";
import { itemsOf, placeOf, rolesOf, scaleOf, type Tile } from "./layout";

const PAGE = 1500;
const NAMED_ROLES = 8;
const COLOURS = new Map([
  ["system", "system"],
  ["developer", "system"],
  ["user", "user"],
  ["assistant", "assistant"],
  ["tool", "tool"],
  ["function_call", "assistant"],
  ["function_call_output", "tool"],
]);
const colourOf = (role: string) => `role-${COLOURS.get(role) ?? "other"}`;

type Props = { tiles: Tile[]; chosen?: Tile; onChoose: (tile: Tile) => void };

/** One tab stop. The arrow keys move through it, and only a click or Enter chooses. */
export function SegmentMap({ tiles, chosen, onChoose }: Props) {
  const [cursor, setCursor] = useState(chosen?.at ?? 0);
  const map = useRef<HTMLDivElement>(null);
  const keyed = useRef(false);
  const start = cursor - (cursor % PAGE);
  const shown = tiles.slice(start, start + PAGE);
  const scale = scaleOf(shown);
  useEffect(() => {
    if (chosen) setCursor(chosen.at);
  }, [chosen]);
  useEffect(() => {
    if (keyed.current) map.current?.querySelector<HTMLElement>('[tabindex="0"]')?.focus();
    keyed.current = false;
  });

  function move(event: KeyboardEvent) {
    const to = { ArrowLeft: cursor - 1, ArrowRight: cursor + 1, Home: 0, End: tiles.length - 1 }[event.key];
    if (to === undefined || !tiles[to] || event.altKey || event.metaKey) return;
    event.preventDefault();
    keyed.current = to !== cursor;
    setCursor(to);
  }

  const turn = (by: number, label: string, Icon: typeof ChevronLeft) => (
    <button type="button" aria-label={label} disabled={!tiles[start + by]} onClick={() => setCursor(start + by)}>
      <Icon />
    </button>
  );
  return (
    <section className="stack segments">
      <div className="row">
        <h2>Segments</h2>
        <span className="muted grow">
          {count(tiles.at(-1)?.item ?? 0, "item")} in {count(tiles.length, "segment")}
        </span>
        {tiles.length > PAGE && (
          <>
            <span className="muted">
              {number(start + 1)} to {number(start + shown.length)}
            </span>
            {turn(-PAGE, "Earlier segments", ChevronLeft)}
            {turn(PAGE, "Later segments", ChevronRight)}
          </>
        )}
      </div>
      <div className="legend">
        {rolesOf(tiles)
          .slice(0, NAMED_ROLES)
          .map(({ role, bytes }) => (
            <span key={role}>
              <i className={colourOf(role)} /> {role} {size(bytes)}
            </span>
          ))}
        {shown.some((tile) => tile.parts > 1) && <span>A line joins the parts of a split item.</span>}
      </div>
      <div ref={map} className="segment-map" role="toolbar" aria-label="Segment map" onKeyDown={move}>
        {itemsOf(shown).map((item) => (
          <span key={item[0]?.at} className={item[0]?.parts === 1 ? undefined : "joined"}>
            {item.map((tile) => (
              <button
                key={tile.at}
                type="button"
                className={colourOf(tile.role)}
                style={{ width: `${100 * scale * tile.bytes}%` }}
                title={`${placeOf(tile)} · ${tile.role} · ${size(tile.bytes)}`}
                tabIndex={tile.at === cursor ? 0 : -1}
                aria-pressed={tile === chosen}
                onClick={() => onChoose(tile)}
              />
            ))}
          </span>
        ))}
      </div>
    </section>
  );
}
