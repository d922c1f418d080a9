/** Asking before a suite is run, and showing how far the run has got. */
import { Square } from "lucide-react";
import type { Api } from "../../api/types";
import { Dialog, Problem } from "../../components/Dialog";
import { RoleButton } from "../../components/RoleButton";
import { Notes } from "../../components/States";
import { count, dollars, number } from "../../format";
import { suiteTitle } from "./address";
import { type SuiteRun, useCancelling, useStarting } from "./hooks";

type Props = {
  suite: string;
  run: SuiteRun;
  estimate: Api["MatrixEstimate"];
  onStarted: () => void;
  onClose: () => void;
};

export function EstimateDialog({ suite, run, estimate, onStarted, onClose }: Props) {
  const starting = useStarting(suite);
  const { scenarios, variants, trials, calls, cost } = estimate;
  const start = () => starting.isPending || starting.mutate(run, { onSuccess: onStarted });
  return (
    <Dialog small title="Run" subject={suiteTitle(suite)} focus="start" onSubmit={start} onClose={onClose}>
      <div className="scroll stack">
        {scenarios > 0 && (
          <>
            <p>
              <strong>
                About {count(calls, "call")}
                {cost === null ? ", at an unknown cost" : ` and ${dollars(cost)}`}
              </strong>
              , for {count(trials, "trial")} of {count(scenarios, "scenario")} on {count(variants.length, "variant")}:
            </p>
            <VariantNames names={variants} />
          </>
        )}
        <Notes notes={[...estimate.problems, ...estimate.notes]} />
      </div>
      <footer className="bar">
        <Problem>{starting.error?.message}</Problem>
        <button type="button" onClick={onClose}>
          Cancel
        </button>
        <button type="submit" name="start" className="primary" disabled={scenarios === 0}>
          Start
        </button>
      </footer>
    </Dialog>
  );
}

const VariantNames = ({ names }: { names: string[] }) => (
  <div className="row wrap">
    {names.map((name) => (
      <span key={name} className="chip wrap">
        {name}
      </span>
    ))}
  </div>
);

export function Progress({ suite, job }: { suite: string; job: Api["SuiteJob"] }) {
  const cancelling = useCancelling(suite);
  const { trials, finishedTrials, passed, failed, errored } = job;
  return (
    <section className="suite-progress row wrap" aria-label="Progress">
      <progress aria-label="Trials" max={trials ?? undefined} value={trials ? finishedTrials : undefined} />
      <span className="grow" role="status">
        {trials === null
          ? "Checking the tests…"
          : `${number(finishedTrials)} of ${count(trials, "trial")}: ${number(passed)} passed, ${number(failed)} failed`}
        {errored > 0 && `, ${number(errored)} errored`}
      </span>
      {cancelling.error && <Problem>{cancelling.error.message}</Problem>}
      <RoleButton
        needs="member"
        type="button"
        aria-disabled={cancelling.isPending}
        onClick={() => cancelling.mutate(undefined)}
      >
        <Square /> Cancel
      </RoleButton>
    </section>
  );
}
