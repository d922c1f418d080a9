/** The charts of a suite's pass rate and cost. Each past run has a bar for each of its variants. */
import { Link } from "wouter";
import type { Api } from "../../api/types";
import { count, dollars, time } from "../../format";
import { suiteUrl } from "./address";
import { passRate } from "./Figures";
import type { PastResult } from "./hooks";

const SHOWN_RUNS = 30;
const COLOURS = 7;

type ChartProps = {
  title: string;
  results: PastResult[];
  shownRun?: string;
  colourOf: (variant: string) => string;
  read: (variant: Api["VariantSummary"]) => number | null;
  show: (value: number) => string;
  /** The value of a full bar, if it is not the largest one. */
  full?: number;
};

function Chart({ title, results, shownRun, colourOf, read, show, full }: ChartProps) {
  const known = results.flatMap(({ variants }) => variants.flatMap((variant) => read(variant) ?? []));
  const top = full ?? Math.max(...known);
  function describe(variant: Api["VariantSummary"]) {
    const value = read(variant);
    return `${variant.name} ${value === null ? "unknown" : show(value)}`;
  }
  return (
    <figure className="chart">
      <figcaption>
        {title} <span className="muted">{known.length > 0 ? `up to ${show(top)}` : "unknown"}</span>
      </figcaption>
      <div className="bars">
        {results.map(({ suite, run, startedAt, partial, variants }) => {
          const label = `${time(startedAt)}${partial ? ", partial" : ""}: ${variants.map(describe).join("; ")}`;
          return (
            <Link
              key={run}
              href={suiteUrl(suite, run)}
              className={partial ? "partial" : undefined}
              aria-current={run === shownRun || undefined}
              title={label}
              aria-label={label}
              tabIndex={-1}
            >
              {variants.map((variant) => {
                const value = read(variant);
                if (value === null) return <b key={variant.name}>?</b>;
                const height = `${top ? (100 * value) / top : 0}%`;
                return <span key={variant.name} className={colourOf(variant.name)} style={{ height }} />;
              })}
            </Link>
          );
        })}
      </div>
    </figure>
  );
}

export function History({ results: all, shownRun }: { results: PastResult[]; shownRun?: string }) {
  const results = all.slice(-SHOWN_RUNS);
  const newestFirst = [...results].reverse().flatMap((result) => result.variants);
  const names = [...new Set(newestFirst.map((variant) => variant.name))];
  // The newest variants get the colours, in the order in which they came, so that a new one changes no other's.
  const oldestFirst = new Set(results.flatMap((result) => result.variants.map((variant) => variant.name)));
  const coloured = [...oldestFirst].filter((name) => names.indexOf(name) < COLOURS);
  const colourOf = (name: string) => (coloured.includes(name) ? `variant-${coloured.indexOf(name)}` : "series-1");
  const shared = { results, shownRun, colourOf };
  return (
    <section className="suite-history" aria-label="Past runs">
      <div className="charts">
        <Chart title="Pass rate" {...shared} read={(variant) => variant.passRate} show={passRate} full={1} />
        <Chart title="Cost per trial" {...shared} read={(variant) => variant.cost} show={dollars} />
      </div>
      <div className="legend">
        {coloured.map((name) => (
          <span key={name}>
            <i className={colourOf(name)} /> {name}
          </span>
        ))}
        {names.length > COLOURS && (
          <span>
            <i className="series-1" /> {count(names.length - COLOURS, "other variant")}
          </span>
        )}
        {newestFirst.some((variant) => variant.cost === null || variant.passRate === null) && (
          <span>? is unknown.</span>
        )}
        {results.some((result) => result.partial) && <span>A pale run left out some tests.</span>}
        {all.length > results.length && <span>The last {SHOWN_RUNS} runs.</span>}
      </div>
    </section>
  );
}
