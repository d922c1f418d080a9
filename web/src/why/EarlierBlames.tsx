/** Links to the blames of a node: the one under way, and the stored reports. */
import { Link } from "wouter";
import type { AttemptRef } from "../api/refs";
import { time } from "../format";
import { reportUrl, whyUrl } from "./address";
import { useReportsOf, useRunningJobs } from "./hooks";
import { verdictOf } from "./words";

export function EarlierBlames({ attempt }: { attempt: AttemptRef }) {
  const running = (useRunningJobs().data ?? []).filter((job) => job.estimate.ref === attempt);
  const reports = useReportsOf(attempt, running.length).data ?? [];
  if (running.length + reports.length === 0) return null;
  return (
    <nav className="why-earlier" aria-label="Blames of this node">
      {running.map((job) => (
        <Link key={job.id} className="row" href={whyUrl(attempt, job.id)}>
          <span className="status streaming">Searching</span>
          <span className="line grow muted">{job.estimate.behaviour}</span>
        </Link>
      ))}
      {reports.map((report) => (
        <Link key={report.id} className="row" href={reportUrl(report)}>
          <span className={`status ${verdictOf(report).tone}`}>{verdictOf(report).title}</span>
          <span className="line grow muted">{report.behaviour}</span>
          <span className="small muted">{time(report.createdAt)}</span>
        </Link>
      ))}
    </nav>
  );
}
