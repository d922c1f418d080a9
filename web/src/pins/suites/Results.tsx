/** One run of a suite: its warnings, its failures by their first divergence, and its table. */
import { Link } from "wouter";
import type { Api } from "../../api/types";
import { Checkbox } from "../../components/Fields";
import { Notes, Pending } from "../../components/States";
import { useParam } from "../../components/useParam";
import { count, duration, isCostKnown, number, runUrl, totalCost } from "../../format";
import { suiteOf } from "./address";
import { CellDialog } from "./CellDialog";
import { type PastResult, type Scenario, useTable } from "./hooks";
import { Matrix } from "./Matrix";

const SHOWN_GROUPS = 8;
const ANY_FAILURE = "any";

type GroupsProps = { report: Api["MatrixReport"]; suite: string; chosen: string; onChoose: (summary: string) => void };

function FailureGroups({ report, suite, chosen, onChoose }: GroupsProps) {
  const groups = report.failures
    .map(({ divergence, cells }) => ({ divergence, cells: cells.filter(({ name }) => suiteOf(name) === suite) }))
    .filter(({ cells }) => cells.length > 0);
  if (groups.length === 0) return null;
  return (
    <section className="failure-groups" aria-label="First divergences">
      <h3>Where they first went wrong</h3>
      {groups.slice(0, SHOWN_GROUPS).map(({ divergence: { summary }, cells }) => (
        <button
          key={summary}
          type="button"
          aria-pressed={chosen === summary}
          onClick={() => onChoose(chosen === summary ? "" : summary)}
        >
          <strong>{number(cells.length)} ×</strong>
          <span>
            {summary} <span className="muted">on {[...new Set(cells.map(({ variant }) => variant))].join("; ")}</span>
          </span>
        </button>
      ))}
      {groups.length > SHOWN_GROUPS && (
        <p className="muted">The table also has {count(groups.length - SHOWN_GROUPS, "other kind")} of failure.</p>
      )}
    </section>
  );
}

type DifferencesProps = { comparisons: Api["VariantComparison"][]; hasOtherSuites: boolean };

function Differences({ comparisons, hasOtherSuites }: DifferencesProps) {
  if (comparisons.length === 0) return null;
  const line = ({ summary }: Api["VariantComparison"]) => <p key={summary}>{summary}</p>;
  const withinChance = comparisons.filter((comparison) => !comparison.beyondChance);
  return (
    <section aria-label="Differences">
      <h3>Differences between variants{hasOtherSuites && ", over all suites of the run"}</h3>
      {comparisons.filter((comparison) => comparison.beyondChance).map(line)}
      {withinChance.length > 0 && (
        <details className="muted" open={comparisons.length === 1}>
          <summary>{count(withinChance.length, "pair")} within chance</summary>
          {withinChance.map(line)}
        </details>
      )}
    </section>
  );
}

function hasFailure({ cells }: Scenario, failure: string) {
  const unpassed = cells.filter((cell) => cell.status !== "pass");
  return unpassed.some((cell) => failure === ANY_FAILURE || cell.divergence?.summary === failure);
}

/** `result` has the suite's own sums, since a run may cover several suites. */
export function Results({ suite, run, result }: { suite: string; run: string; result?: PastResult }) {
  const table = useTable(run);
  const [, setRun] = useParam("run");
  const [opened, setOpened] = useParam("cell");
  const [sought, setSought] = useParam("find");
  const [failure, setFailure] = useParam("failure");
  const report = table.data;
  if (!report) return <Pending query={table} />;

  const inSuite = report.scenarios.filter((scenario) => scenario.suite === suite);
  const hasOtherSuites = inSuite.length < report.scenarios.length;
  const named = inSuite.filter(({ name }) => name.toLowerCase().includes(sought.toLowerCase()));
  const shown = failure ? named.filter((scenario) => hasFailure(scenario, failure)) : named;
  const [openedRow = -1, openedColumn = -1] = opened ? opened.split("-").map(Number) : [];
  const openedScenario = report.scenarios[openedRow];
  const openedCell = openedScenario?.cells[openedColumn];

  function open(scenario: Scenario, column: number) {
    setRun(run); // A newer run must not take this one's place under the dialog.
    setOpened(`${report?.scenarios.indexOf(scenario)}-${column}`);
  }

  return (
    <>
      <div className="suite-block stack">
        <p className="muted">
          {hasOtherSuites && "With other suites: "}
          {count(report.calls, "call")} · {isCostKnown(report) ? totalCost(report) : "cost unknown"} ·{" "}
          {duration(report.durationMs)} · <Link href={runUrl(run)}>Open the run</Link>
        </p>
        {report.stopped && <p className="notice">The run stopped early. {report.stopped}</p>}
        {report.problems.map((problem) => (
          <p key={problem} className="notice error">
            {problem}
          </p>
        ))}
        <Notes notes={report.notes} />
        <Differences comparisons={report.comparisons} hasOtherSuites={hasOtherSuites} />
        <FailureGroups report={report} suite={suite} chosen={failure} onChoose={setFailure} />
        <div className="row wrap matrix-filters">
          <input
            type="search"
            aria-label="Find a scenario"
            placeholder="Find a scenario"
            value={sought}
            onChange={(event) => setSought(event.target.value)}
          />
          <Checkbox
            label="Hide those that passed"
            checked={failure !== ""}
            onChange={() => setFailure(failure ? "" : ANY_FAILURE)}
          />
          <span className="muted">
            {shown.length < inSuite.length && `${number(shown.length)} of `}
            {count(inSuite.length, "scenario")}
          </span>
        </div>
      </div>
      <Matrix
        key={`${sought}/${failure}`}
        scenarios={shown}
        variants={result?.variants ?? report.variants}
        onOpen={open}
      />
      {openedScenario && openedCell && (
        <CellDialog run={run} scenario={openedScenario} cell={openedCell} onClose={() => setOpened("")} />
      )}
    </>
  );
}
