/**
 * The shapes of the context chart, as SVG paths.
 *
 * A step is one unit wide, and heights are shares of the chart's top, so the chart stretches to any size. A series is
 * one path however many steps there are.
 */
import type { Api } from "../api/types";
import { PART_KINDS } from "./parts";

type Step = Api["StepContext"];

const MAX_SEPARATE_BARS = 120;
const BAR_GAP = 0.16;
const NEAR_WINDOW = 0.5;
const HEADROOM = 1.05;
const THINNEST_MARK = 1 / 300; // Of the chart's width, so that one step in thousands can be seen.

const gapBetween = (stepCount: number) => (stepCount > MAX_SEPARATE_BARS ? 0 : BAR_GAP);

const rectangle = (left: number, width: number, top: number, bottom: number) =>
  `M${left} ${top}h${width}V${bottom}h${-width}z`;

/** The first of 1, 2, 5, 10, 20, 50 and so on that is at least this large. */
function roundInterval(least: number) {
  const magnitude = 10 ** Math.max(0, Math.floor(Math.log10(least)));
  return [magnitude, 2 * magnitude, 5 * magnitude].find((interval) => interval >= least) ?? 10 * magnitude;
}

export const shareOfWindow = (step: Step) => (step.window ? step.tokens / step.window : 0);

/** The windows that some step comes near. A distant one would flatten the bars. */
export function nearWindows(steps: Step[]) {
  const nearSteps = steps.filter((step) => shareOfWindow(step) >= NEAR_WINDOW);
  return [...new Set(nearSteps.flatMap((step) => step.window ?? []))];
}

/** The tokens at the chart's top, and the round numbers below it that get a line. */
export function scaleFor(highest: number) {
  const top = Math.max(highest, 10) * HEADROOM;
  const interval = roundInterval(top / 5);
  const ticks = Array.from({ length: Math.floor(top / interval) + 1 }, (_, at) => at * interval);
  return { top, ticks };
}

/** One path for each kind of content that the run has, from the bottom up. */
export function stackedBars(steps: Step[], top: number) {
  const gap = gapBetween(steps.length);
  const kinds = PART_KINDS.filter((kind) => steps.some((step) => step.parts[kind]));
  return kinds.map((kind, level) => {
    const bars = steps.map((step, at) => {
      const below = kinds.slice(0, level).reduce((sum, lower) => sum + (step.parts[lower] ?? 0), 0);
      const tokens = step.parts[kind] ?? 0;
      return rectangle(at + gap / 2, 1 - gap, 1 - (below + tokens) / top, 1 - below / top);
    });
    return { kind, path: bars.join("") };
  });
}

/** A mark of full height under each of the marked steps. */
export function marks(steps: Step[], marked: Set<number>) {
  const width = Math.max(1 - gapBetween(steps.length), steps.length * THINNEST_MARK);
  return steps.map((step, at) => (marked.has(step.step) ? rectangle(at + 0.5 - width / 2, width, 0, 1) : "")).join("");
}

/** The places of the steps that get a number on the axis: the first, and then at a round interval. */
export function labelledPlaces(stepCount: number) {
  const interval = roundInterval(stepCount / 10);
  const places = Array.from({ length: Math.floor(stepCount / interval) }, (_, at) => (at + 1) * interval - 1);
  return [...new Set([0, ...places])];
}
