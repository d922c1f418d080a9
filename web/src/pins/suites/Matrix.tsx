/** The table of scenario by variant. Tab reaches one cell, and the arrow keys the others. */
import { type KeyboardEvent, useState } from "react";
import type { Api } from "../../api/types";
import { number } from "../../format";
import { CellStatus, meansOf, passRate, VariantStatus } from "./Figures";
import type { Scenario } from "./hooks";

const ROWS_AT_A_TIME = 100;
const MOVES: Record<string, [number, number]> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

const shortName = ({ name, suite }: Scenario) => (suite && name.slice(suite.length + 1)) || name;

const VariantHeading = ({ variant }: { variant: Api["VariantSummary"] }) => (
  <th scope="col">
    <strong>{variant.name}</strong>
    {variant.passRate !== null && ` ${passRate(variant.passRate)}`}
    <div>
      <VariantStatus variant={variant} />
    </div>
    {variant.unchanged > 0 && <div>{number(variant.unchanged)} unchanged by this variant</div>}
    <div className="small">{meansOf(variant)}</div>
  </th>
);

type Props = {
  scenarios: Scenario[];
  variants: Api["VariantSummary"][];
  onOpen: (scenario: Scenario, column: number) => void;
};

export function Matrix({ scenarios, variants, onOpen }: Props) {
  const [limit, setLimit] = useState(ROWS_AT_A_TIME);
  const [focused, setFocused] = useState({ row: 0, column: 0 });
  const hasBothKinds = new Set(scenarios.map(({ kind }) => kind)).size > 1;

  function move(event: KeyboardEvent<HTMLButtonElement>) {
    const [down, right] = MOVES[event.key] ?? [];
    if (down === undefined || right === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    const row = event.currentTarget.closest("tbody")?.rows[focused.row + down];
    row?.querySelectorAll("button")[focused.column + right]?.focus();
  }

  return (
    <>
      <div className="matrix">
        <table className="list" aria-label="Scenarios by variant">
          <thead>
            <tr>
              <th scope="col">Scenario</th>
              {variants.map((variant) => (
                <VariantHeading key={variant.name} variant={variant} />
              ))}
            </tr>
          </thead>
          <tbody>
            {scenarios.slice(0, limit).map((scenario, row) => (
              <tr key={`${scenario.kind} ${scenario.name}`}>
                <th scope="row">
                  {shortName(scenario)} {hasBothKinds && <span className="chip">{scenario.kind}</span>}
                </th>
                {scenario.cells.map((cell, column) => (
                  <td key={cell.variant} className={cell.status}>
                    <button
                      type="button"
                      aria-haspopup="dialog"
                      tabIndex={row === focused.row && column === focused.column ? 0 : -1}
                      onFocus={() => setFocused({ row, column })}
                      onKeyDown={move}
                      onClick={() => onOpen(scenario, column)}
                    >
                      <span className="row wrap">
                        <CellStatus cell={cell} />
                        {cell.unchanged && <span className="chip fork">unchanged</span>}
                        {Boolean(cell.skipped?.length) && cell.status === "pass" && (
                          <span className="chip fork">checks skipped</span>
                        )}
                      </span>
                      {cell.status !== "pass" && <span className="small">{cell.divergence?.summary}</span>}
                      <span className="small muted">{meansOf(cell)}</span>
                    </button>
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {scenarios.length > limit && (
        <button type="button" className="more" onClick={() => setLimit(limit + ROWS_AT_A_TIME)}>
          Show more of the other {number(scenarios.length - limit)}
        </button>
      )}
    </>
  );
}
