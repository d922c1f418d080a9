/** What the address says of the Why panel. `why` is "ask", a job's id or a report's id, and `quote` picks a quotation. */

import { useSearchParams } from "wouter";
import { currentAddress } from "../api/address";
import { type AttemptRef, refOf, stepUrl } from "../api/refs";
import { quotesOf } from "./marking";
import type { Quote, Report } from "./types";

export const ASK = "ask";

export function useWhyAddress() {
  const [params, setParams] = useSearchParams();
  const why = params.get("why") ?? "";
  const isJob = why.startsWith("job-");
  function show(shown: string) {
    const next = new URLSearchParams(currentAddress().search);
    next.delete("quote");
    if (shown) next.set("why", shown);
    else next.delete("why");
    setParams(next, { replace: true });
  }
  return {
    isOpen: why !== "",
    isAsking: why === ASK,
    jobId: isJob ? why : "",
    reportId: isJob || why === ASK ? "" : why,
    quoteIndex: Number(params.get("quote") ?? 0),
    show,
  };
}

export const whyUrl = (ref: AttemptRef, shown: string) => `${stepUrl(ref)}?why=${encodeURIComponent(shown)}`;

/** The report beside the conversation that holds this quotation. */
export const quoteUrl = (report: Report, quote: Quote) =>
  `${whyUrl(refOf(quote), report.id)}&quote=${quotesOf(report).indexOf(quote)}`;

/** A report opens at its first cause. */
export function reportUrl(report: Report) {
  const [cause] = report.causes;
  return cause ? quoteUrl(report, cause) : whyUrl(refOf(report), report.id);
}
