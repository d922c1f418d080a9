/** Blame's verdicts and figures in plain words. */
import type { Rate, Report } from "./types";

type Wording = { title: string; tone: string; advice?: string };

const VERDICTS: Record<Report["verdict"], Wording> = {
  found: { title: "Found the cause", tone: "found" },
  chance: {
    title: "It happens by chance",
    tone: "unsure",
    advice: "Nothing is blamed. A clearer instruction or another model may make it rarer.",
  },
  "no-cause": {
    title: "No cause found",
    tone: "none",
    advice: "Nothing is blamed. Try a hint that forbids it, or another model.",
  },
  inconclusive: {
    title: "No answer yet",
    tone: "unsure",
    advice: "Nothing is blamed. If you go on, the answers so far are reused.",
  },
};

export function verdictOf(report: Report): Wording {
  const wording = VERDICTS[report.verdict];
  if (report.causes.length > 1) return { ...wording, title: `Found ${report.causes.length} causes` };
  return report.interrupted && report.verdict === "inconclusive" ? { ...wording, title: "Cancelled" } : wording;
}

export const percent = (share: number) => `${Math.round(100 * share)}%`;

export const intervalOf = ({ interval: [low = 0, high = 1] }: Rate) => `${Math.round(100 * low)}–${percent(high)}`;

export const stepName = (step: number | null, ref: string) => (step === null ? ref.slice(0, 7) : `Step ${step}`);

export const capitalised = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);
