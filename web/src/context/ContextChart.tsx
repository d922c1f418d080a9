/** A stacked chart of what each step sent, over a lane of marks for each kind of finding. */
import { useMemo } from "react";
import { useLocation } from "wouter";
import { refOf, stepUrl } from "../api/refs";
import type { Api } from "../api/types";
import { dollars, number, percent, roughly } from "../format";
import { labelledPlaces, marks, nearWindows, scaleFor, shareOfWindow, stackedBars } from "./geometry";
import { PART_NAMES } from "./parts";
import { useStepCursor } from "./useStepCursor";

type Step = Api["StepContext"];
type Lane = { name: string; steps: Set<number> };

const WIDEST_STEP_PX = 110;

function lanesOf(findings: Api["Finding"][], steps: Step[]): Lane[] {
  const lanes: Lane[] = [...Map.groupBy(findings, (finding) => finding.kind)].map(([name, ofKind]) => ({
    name,
    steps: new Set(ofKind.flatMap((finding) => finding.steps)),
  }));
  const offloadedSteps = steps.filter((step) => step.offloaded).map((step) => step.step);
  if (offloadedSteps.length > 0) lanes.push({ name: "offloaded", steps: new Set(offloadedSteps) });
  return lanes;
}

function describeStep(step: Step, lanes: Lane[]) {
  const facts = [
    `${step.counted ? "" : "about "}${number(step.tokens)} tokens`,
    step.window && `${percent(shareOfWindow(step))} of the window`,
    step.cachedTokens !== null && `${number(step.cachedTokens)} cached`,
    step.cost !== null && dollars(step.cost),
    step.served && "served",
    step.state !== "complete" && step.state,
    ...lanes.filter((lane) => lane.steps.has(step.step)).map((lane) => lane.name),
  ];
  return `Step ${step.step}: ${facts.filter(Boolean).join(" · ")}`;
}

function shapesOf(steps: Step[]) {
  const windows = nearWindows(steps);
  const peak = steps.reduce((most, step) => Math.max(most, step.tokens), 0);
  const { top, ticks } = scaleFor(Math.max(peak, ...windows));
  return { windows, peak, top, ticks, series: stackedBars(steps, top) };
}

export function ContextChart({ report: { steps, findings } }: { report: Api["Explanation"] }) {
  const [, navigate] = useLocation();
  const { windows, peak, top, ticks, series } = useMemo(() => shapesOf(steps), [steps]);
  const lanes = useMemo(() => lanesOf(findings, steps), [findings, steps]);
  const cursor = useStepCursor(steps.length, (place) => {
    const chosen = steps[place];
    if (chosen) navigate(stepUrl(refOf(chosen)));
  });
  const current = steps[cursor.place];
  if (!current) return null;
  const description = describeStep(current, lanes);
  const stretched = { viewBox: `0 0 ${steps.length} 1`, preserveAspectRatio: "none" };
  const across = (place: number) => `${(100 * place) / steps.length}%`;
  const atHeight = (tokens: number) => ({ bottom: `${(100 * tokens) / top}%` });
  return (
    <figure className="context-chart">
      <figcaption>
        Context by step <span className="muted">up to {number(peak)} tokens. The parts are estimates.</span>
      </figcaption>
      <div
        className="plot"
        style={{ maxWidth: steps.length * WIDEST_STEP_PX }}
        role="slider"
        tabIndex={0}
        aria-label="Context by step. Enter opens the step."
        aria-valuemin={steps[0]?.step}
        aria-valuemax={steps.at(-1)?.step}
        aria-valuenow={current.step}
        aria-valuetext={description}
        {...cursor.handlers}
      >
        <div className="plot-bars">
          {ticks.map((tokens) => (
            <div key={tokens} className="gridline" style={atHeight(tokens)}>
              <span className="plot-label">{roughly(tokens)}</span>
            </div>
          ))}
          <svg {...stretched} aria-hidden="true">
            {series.map(({ kind, path }) => (
              <path key={kind} className={`part-${kind}`} d={path} />
            ))}
          </svg>
          {windows.map((tokens) => (
            <div key={tokens} className="window-line" style={atHeight(tokens)}>
              <span>window, {number(tokens)}</span>
            </div>
          ))}
        </div>
        <div className="plot-axis">
          {labelledPlaces(steps.length).map((place) => (
            <span key={place} style={{ left: across(place + 0.5) }}>
              {steps[place]?.step}
            </span>
          ))}
        </div>
        {lanes.map((lane) => (
          <div key={lane.name} className={`plot-lane lane-${lane.name}`}>
            <span className="plot-label">{lane.name}</span>
            <svg {...stretched} aria-hidden="true">
              <path d={marks(steps, lane.steps)} />
            </svg>
          </div>
        ))}
        <div className="plot-cursor" style={{ left: across(cursor.place), width: across(1) }} />
      </div>
      <p className="readout">{description}</p>
      <div className="legend">
        {series.map(({ kind }) => (
          <span key={kind}>
            <i className={`part-${kind}`} /> {PART_NAMES[kind]} {roughly(current.parts[kind] ?? 0)}
          </span>
        ))}
      </div>
    </figure>
  );
}
