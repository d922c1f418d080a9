/** The panel between the graph and the inspector. It holds a blame's question, its progress or its report. */
import { SearchCheck, X } from "lucide-react";
import { useEffect, useRef } from "react";
import { shownRef } from "../api/refs";
import type { Api } from "../api/types";
import { Pending } from "../components/States";
import { useWhyAddress } from "./address";
import { Findings } from "./Findings";
import { useReport } from "./hooks";
import { Progress } from "./Progress";
import { Question } from "./Question";
import "./why.css";

export function WhyPanel({ seen }: { seen: Api["Inspection"] }) {
  const { isAsking, jobId, reportId, show } = useWhyAddress();
  const report = useReport(reportId);
  const panel = useRef<HTMLElement>(null);
  // The three views take each other's place, and the keyboard's focus would be lost with the one that goes.
  useEffect(() => {
    if ((jobId || reportId) && document.activeElement === document.body) panel.current?.focus();
  }, [jobId, reportId]);
  return (
    <section
      ref={panel}
      className="why"
      aria-label="Why?"
      tabIndex={-1}
      onKeyDown={(event) => event.key === "Escape" && show("")}
    >
      <header className="row">
        <SearchCheck />
        <h2 className="grow">Why did it do that?</h2>
        <button type="button" className="quiet" aria-label="Close" title="Close (Escape)" onClick={() => show("")}>
          <X />
        </button>
      </header>
      {isAsking && <Question key={shownRef(seen.node)} seen={seen} />}
      {jobId && <Progress key={jobId} jobId={jobId} />}
      {reportId && (report.data ? <Findings key={reportId} report={report.data} /> : <Pending query={report} />)}
    </section>
  );
}
