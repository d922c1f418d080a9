/** A suite's page: its past runs, the table of one of them, and the form that runs it on variants. */
import { Play } from "lucide-react";
import { useRef, useState } from "react";
import { Link, useLocation } from "wouter";
import { useDraft } from "../../components/drafts";
import { Select } from "../../components/Fields";
import { RoleButton } from "../../components/RoleButton";
import { Empty, Pending } from "../../components/States";
import { useParam } from "../../components/useParam";
import { count, time } from "../../format";
import { RunSettings, useSettings } from "../RunSettings";
import { suiteTitle, suiteUrl } from "./address";
import { passRate } from "./Figures";
import { History } from "./History";
import { type PastResult, useEstimating, useJob, usePastResults } from "./hooks";
import { Results } from "./Results";
import { EstimateDialog, Progress } from "./Running";
import { VariantFields } from "./VariantFields";
import { NO_VARIANTS, suiteRunOf, type Typed, variantsOf } from "./variants";
import "./suites.css";

function describeRun({ startedAt, partial, variants }: PastResult) {
  const rates = variants.map(({ name, passRate: rate }) => `${name} ${rate === null ? "unanswered" : passRate(rate)}`);
  return `${time(startedAt)}${partial ? ", partial" : ""}: ${rates.join("; ")}`;
}

function PastRuns({ suite, isRunning }: { suite: string; isRunning: boolean }) {
  const past = usePastResults(suite);
  const [chosenRun] = useParam("run");
  const [, navigate] = useLocation();
  const results = past.data;
  if (!results) return <Pending query={past} />;
  const run = chosenRun || results.at(-1)?.run;
  if (!run && isRunning) return <Empty title="The table appears when the run is over" />;
  if (!run)
    return (
      <Empty title="This suite has no results yet">
        <p>
          Add the models, prompts, replacements or hints to compare, and press Run. A run of <code>forkmind test</code>{" "}
          shows here too.
        </p>
      </Empty>
    );
  const result = results.find((result) => result.run === run);
  return (
    <>
      {results.length > 0 && <History results={results} shownRun={run} />}
      <div className="suite-block">
        <Select
          label={isRunning ? "Table of the earlier run" : "Table of the run"}
          value={run}
          onChange={(event) => navigate(suiteUrl(suite, event.target.value), { replace: true })}
        >
          {!result && <option value={run}>{run}</option>}
          {[...results].reverse().map((result) => (
            <option key={result.run} value={result.run}>
              {describeRun(result)}
            </option>
          ))}
        </Select>
      </div>
      <Results key={run} suite={suite} run={run} result={result} />
    </>
  );
}

export default function SuitePage({ suite }: { suite: string }) {
  const [settings, changeSettings] = useSettings();
  const [typed, setTyped, clearTyped] = useDraft<Typed>(`variants/${suite}`, NO_VARIANTS);
  const [typingProblem, setTypingProblem] = useState<string>();
  const [, navigate] = useLocation();
  const job = useJob(suite).data;
  const estimating = useEstimating(suite);
  const form = useRef<HTMLFormElement>(null);
  const isRunning = job?.state === "running";
  const isBusy = isRunning || estimating.isPending;
  const problem = typingProblem ?? estimating.error?.message ?? job?.problem;
  const variantCount = variantsOf(typed, settings.provider).length;

  function estimate() {
    if (isBusy || !form.current?.reportValidity()) return;
    setTypingProblem(undefined);
    try {
      estimating.mutate(suiteRunOf(typed, settings));
    } catch (error) {
      setTypingProblem((error as Error).message);
    }
  }

  function followNewestRun() {
    estimating.reset();
    navigate(suiteUrl(suite), { replace: true });
  }

  return (
    <div className="page">
      <title>{`${suiteTitle(suite)} · Tests · ForkMind`}</title>
      <header className="bar">
        <Link href="/tests" className="crumb">
          Tests
        </Link>
        <h1 className="grow">{suiteTitle(suite)}</h1>
        <RoleButton needs="member" type="button" className="primary" aria-disabled={isBusy} onClick={estimate}>
          <Play /> {isRunning ? "Running…" : isBusy ? "Checking…" : `Run ${count(variantCount, "variant")}`}
        </RoleButton>
      </header>
      {isRunning && <Progress suite={suite} job={job} />}
      {problem && (
        <p className="notice error refusal" role="alert">
          {problem}
        </p>
      )}
      {job?.state === "cancelled" && job.finishedTrials === 0 && (
        <p className="notice refusal">The last run from this page was cancelled before any trial had finished.</p>
      )}
      <div className="fields tests suite">
        <div className="scroll">
          <PastRuns suite={suite} isRunning={isRunning} />
        </div>
        <form ref={form} onSubmit={(event) => event.preventDefault()}>
          <RunSettings settings={settings} change={changeSettings} onReset={clearTyped}>
            <VariantFields typed={typed} change={(to) => setTyped((before) => ({ ...before, ...to }))} />
          </RunSettings>
        </form>
      </div>
      {estimating.isSuccess && (
        <EstimateDialog
          suite={suite}
          run={estimating.variables}
          estimate={estimating.data}
          onStarted={followNewestRun}
          onClose={estimating.reset}
        />
      )}
    </div>
  );
}
