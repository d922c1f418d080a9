import { Link } from "wouter";
import { refOf, stepUrl } from "../api/refs";
import type { Summary } from "../api/types";
import { answerSource, count, dollars, number } from "../format";

const SERIES = ["cached", "input", "output"] as const;
const MAX_BARS = 300;

function sizesOf(step: Summary) {
  const cached = step.cachedTokens ?? 0;
  return { cached, input: Math.max(0, (step.inputTokens ?? 0) - cached), output: step.outputTokens ?? 0 };
}

type BarsProps = { title: string; steps: Summary[]; sizes: Record<string, number>[]; show: (value: number) => string };

function Bars({ title, steps, sizes, show }: BarsProps) {
  const top = Math.max(...sizes.map((size) => Object.values(size).reduce((sum, part) => sum + part, 0)));
  return (
    <figure className="chart">
      <figcaption>
        {title} <span className="muted">{top > 0 ? `up to ${show(top)}` : "unknown"}</span>
      </figcaption>
      <div className="bars">
        {steps.map((step, at) => {
          const parts = Object.entries(sizes[at] ?? {});
          const place = step.step === null ? step.ref : `Step ${step.step}, ${step.ref}`;
          const label = `${place}: ${parts.map(([name, size]) => `${name} ${show(size)}`).join(", ")}`;
          return (
            <Link key={at} href={stepUrl(refOf(step))} title={label} aria-label={label} tabIndex={-1}>
              {parts.map(([name, size]) => (
                <span key={name} className={`series-${name}`} style={{ height: `${top ? (100 * size) / top : 0}%` }} />
              ))}
            </Link>
          );
        })}
      </div>
    </figure>
  );
}

/** Oldest step first. A cached share that shrinks from one bar to the next is lost prompt caching. */
export function UsageChart({ steps: all }: { steps: Summary[] }) {
  const steps = all.slice(-MAX_BARS);
  const priced = steps.some((step) => step.cost);
  const served = steps.filter((step) => step.servedFrom).length;
  if (steps.length > 0 && steps.every(answerSource)) {
    return (
      <section className="usage muted" aria-label="Usage">
        Every step was served from a recording{served < steps.length && " or dictated"}, so no tokens were spent.
      </section>
    );
  }
  if (steps.length > 0 && steps.every((step) => step.reconstructed && step.inputTokens === null)) {
    return (
      <section className="usage muted" aria-label="Usage">
        The source has no token counts, so tokens and cost are unknown.
      </section>
    );
  }
  return (
    <section className="usage" aria-label="Usage">
      <div className="charts">
        <Bars title="Tokens per step" steps={steps} sizes={steps.map(sizesOf)} show={number} />
        {priced && (
          <Bars
            title="Cost per step"
            steps={steps}
            sizes={steps.map((step) => ({ cost: step.cost ?? 0 }))}
            show={dollars}
          />
        )}
      </div>
      <div className="legend">
        {SERIES.map((name) => (
          <span key={name}>
            <i className={`series-${name}`} /> {name === "cached" ? "cached input" : name}
          </span>
        ))}
        {!priced && <span>No step has a known cost.</span>}
        {served > 0 && <span>{count(served, "step")} served from a recording.</span>}
        {all.length > steps.length && <span>The last {MAX_BARS} steps.</span>}
      </div>
    </section>
  );
}
