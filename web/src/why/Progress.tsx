/** A blame under way: its stage, how the suspects dwindle, and what it has spent. */
import { useEffect } from "react";
import { useLocation } from "wouter";
import { refOf } from "../api/refs";
import type { Api } from "../api/types";
import { RoleButton } from "../components/RoleButton";
import { Pending } from "../components/States";
import { count, dollars, number } from "../format";
import { ASK, reportUrl, useWhyAddress, whyUrl } from "./address";
import { useCancelling, useJob } from "./hooks";
import { QuoteList } from "./Quotes";
import type { Job } from "./types";
import { stepName } from "./words";

const STAGES: Record<Api["BlameProgress"]["stage"], string> = {
  baseline: "Checking how often it happens",
  narrowing: "Narrowing it down",
  confirming: "Confirming on fresh answers",
  trying: "Trying the fix",
};
const MOST_BARS = 12;

/** A bar for each number of suspects. Widths are logarithmic, so that each halving takes off as much. */
function Funnel({ search, isFirst }: { search: Api["Narrowing"]; isFirst: boolean }) {
  const [all = 1, ...later] = search.remaining;
  const where = stepName(search.step, search.ref);
  return (
    <figure className="why-funnel">
      <figcaption className="muted">
        {isFirst ? `${where}: spans under suspicion` : `${where} wrote that text. Why?`}
      </figcaption>
      {[all, ...later.slice(-MOST_BARS)].map((remaining, at) => (
        <div key={at} style={{ width: `${12 + (88 * Math.log(remaining || 1)) / Math.log(Math.max(2, all))}%` }}>
          {number(remaining)}
        </div>
      ))}
    </figure>
  );
}

function Running({ job }: { job: Job }) {
  const cancelling = useCancelling(job.id);
  const { estimate, progress } = job;
  const calls = progress?.calls ?? 0;
  return (
    <div className="why-body">
      <div className="scroll stack">
        <div className="why-verdict streaming" role="status">
          <h3 className="status streaming">{STAGES[progress?.stage ?? "baseline"]}</h3>
          <p className="why-clamped">Why the model {estimate.behaviour}</p>
        </div>
        {job.searches?.map((search, at) => (
          <Funnel key={at} search={search} isFirst={at === 0} />
        ))}
        {progress && progress.remaining < progress.spans && progress.suspects.length > 0 && (
          <section className="why-fields" aria-label="Suspects">
            <h3>Suspected, not yet blamed</h3>
            <QuoteList quotes={progress.suspects} />
          </section>
        )}
      </div>
      <footer>
        <progress value={calls} max={estimate.maxCalls} aria-label="Calls sent, of the most allowed" />
        <div className="row">
          <span className="grow muted">
            {number(calls)} of at most {count(estimate.maxCalls, "call")}
            {progress?.cost ? ` · ${dollars(progress.cost)}` : ""}
            {progress?.reused ? ` · ${number(progress.reused)} reused` : ""}
          </span>
          <RoleButton
            needs="member"
            type="button"
            aria-disabled={cancelling.isPending}
            onClick={() => cancelling.mutate(undefined)}
          >
            Cancel
          </RoleButton>
        </div>
        {cancelling.error && <p className="failure">{cancelling.error.message}</p>}
      </footer>
    </div>
  );
}

export function Progress({ jobId }: { jobId: string }) {
  const query = useJob(jobId);
  const job = query.data;
  const [, navigate] = useLocation();
  const { show } = useWhyAddress();
  const ending = job?.report && job.state !== "running" && job.state !== "failed" ? reportUrl(job.report) : undefined;
  useEffect(() => {
    if (ending) navigate(ending, { replace: true });
  }, [ending, navigate]);

  if (!job && !query.error) return <Pending query={query} />;
  if (job && !query.error && (job.state === "running" || ending)) return <Running job={job} />;
  const back = () => (job ? navigate(whyUrl(refOf(job.estimate), ASK), { replace: true }) : show(ASK));
  const problem = query.error?.message ?? job?.problem?.message;
  return (
    <div className="scroll stack">
      <p className={problem ? "notice error" : "notice"} role="alert">
        {problem ?? "The blame was cancelled before it had learnt anything."}
      </p>
      <button type="button" onClick={back}>
        Back to the question
      </button>
    </div>
  );
}
