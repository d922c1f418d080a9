import { Play, Square } from "lucide-react";
import { lazy, Suspense, useRef, useState } from "react";
import { Link, useSearchParams } from "wouter";
import type { Api } from "../api/types";
import { Confirm } from "../components/Dialog";
import { RoleButton } from "../components/RoleButton";
import { Command, Empty, Pending, Status } from "../components/States";
import { count, isCostKnown, totalCost } from "../format";
import { type Pin, type Row, rowsOf, useBoard, useCancelling, useRemoval, useTestRuns } from "./hooks";
import { EditFields, RunSettings, runningOf, useSettings } from "./RunSettings";
import { suiteOf } from "./suites/address";
import { usePastResults } from "./suites/hooks";
import { SuiteHeading } from "./suites/SuiteHeading";
import { TestRows } from "./TestRows";
import "./pins.css";

const SuitePage = lazy(() => import("./suites/SuitePage"));

const TITLES = { case: "Cases", trajectory: "Trajectories" };
const FIRST_ROWS_OF_SUITE = 5;

const NothingPinned = () => (
  <Empty title="No test is pinned yet">
    <p>
      A test tells you when a new prompt or model makes your agent worse. A case pins one answer, and a trajectory the
      route of tool calls that led to it.
    </p>
    <p>
      Open a good answer in a <Link href="/">conversation</Link> and press Pin, or pin the newest:
    </p>
    <Command>forkmind regression pin HEAD --name first</Command>
    <p>
      To make a suite with a test for each conversation, open a <Link href="/runs">run</Link> and press Pin.
    </p>
  </Empty>
);

/** Counts the rows as they stand, whichever runs their verdicts came from. */
function Totals({ rows, unreadable }: { rows: Row[]; unreadable: number }) {
  const finished = rows.flatMap((row) => row.result?.finished ?? []);
  const running = rows.filter((row) => row.running).length;
  if (finished.length + running === 0) return null;
  const failed = finished.filter(({ verdict }) => !verdict.ok).length;
  const left = rows.length - finished.length - running;
  const counts = [`${finished.length - failed} passed`, `${failed} failed`];
  if (running) counts.push(`${running} running`);
  if (left) counts.push(`${left} to run`);
  if (unreadable) counts.push(`${unreadable} unreadable`);
  const costs = finished.flatMap(({ cost }) => cost ?? []);
  const spent = {
    cost: costs.length > 0 ? costs.reduce((total, part) => total + part, 0) : null,
    unpriced: finished.filter(({ unpriced }) => unpriced).length,
  };
  return (
    <span role="status">
      <Status
        state={failed + unreadable ? "error" : running + left ? "incomplete" : "complete"}
        label={counts.join(", ")}
      />
      {finished.length > 0 && (
        <span className="muted"> · {isCostKnown(spent) ? totalCost(spent) : "cost unknown"}</span>
      )}
    </span>
  );
}

function Removal({ pin, onClose }: { pin: Pin; onClose: () => void }) {
  const removal = useRemoval();
  const remove = () => removal.mutate(pin, { onSuccess: onClose });
  return (
    <Confirm verb="Remove" subject={pin.name} change={removal} onConfirm={remove} onClose={onClose}>
      This deletes <code>{pin.file}</code> from the store. The history stays as it is.
    </Confirm>
  );
}

const rowsIn = (suite: string, rows: Row[]) => rows.filter((row) => suiteOf(row.pin.name) === suite);

export function Tests() {
  const suite = useSearchParams()[0].get("suite");
  if (suite === null) return <TestList />;
  return (
    <Suspense>
      <SuitePage key={suite} suite={suite} />
    </Suspense>
  );
}

function TestList() {
  const { start, isPending, refusals } = useTestRuns();
  const board = useBoard(isPending);
  const cancelling = useCancelling();
  const [settings, change] = useSettings();
  const [problem, setProblem] = useState<string>();
  const [removing, setRemoving] = useState<Pin>();
  const form = useRef<HTMLFormElement>(null);
  const rows = rowsOf(board.data);
  const past = usePastResults().data ?? [];
  const suites = [...new Set(rows.map((row) => suiteOf(row.pin.name)))].filter(Boolean).sort();
  // The tests that are in no suite are listed by their kind.
  const sections = board.data
    ?.map((section) => ({ ...section, rows: rowsIn("", section.rows) }))
    .filter((section) => section.rows.length + section.problems.length > 0);
  const headingOf = (suite: string) => (
    <SuiteHeading
      suite={suite}
      size={rowsIn(suite, rows).length}
      results={past.filter((result) => result.suite === suite)}
    />
  );
  const isRunning = rows.some((row) => row.running);
  const busy = isPending || isRunning;

  function run(pins: Pin[], instead?: Api["RunOptions"]) {
    if (!form.current?.reportValidity()) return;
    setProblem(undefined);
    try {
      const running = runningOf(pins, settings);
      if (instead && running.key && (instead.edit?.provider ?? undefined) !== running.options.edit?.provider)
        throw new Error("The key is for another provider than this result's. Run the test again first.");
      start({ ...running, options: instead ?? running.options });
    } catch (error) {
      setProblem((error as Error).message);
    }
  }

  return (
    <div className="page">
      <title>Tests · ForkMind</title>
      <header className="bar">
        <h1 className="grow">Tests</h1>
        <Totals rows={rows} unreadable={board.data?.flatMap((section) => section.problems).length ?? 0} />
        {isRunning && (
          <RoleButton
            needs="member"
            type="button"
            disabled={cancelling.isPending}
            onClick={() => cancelling.mutate(undefined)}
          >
            <Square /> Cancel
          </RoleButton>
        )}
        {rows.length > 0 && (
          <RoleButton
            needs="member"
            type="button"
            className="primary"
            aria-disabled={busy}
            onClick={() => busy || run(rows.map((row) => row.pin))}
          >
            <Play /> {busy ? "Running…" : "Run all"}
          </RoleButton>
        )}
      </header>
      {[...new Set(problem ? [problem] : refusals)].map((error) => (
        <p key={error} className="notice error refusal" role="alert">
          {error}
        </p>
      ))}
      {!sections ? (
        <Pending query={board} />
      ) : sections.length + suites.length === 0 ? (
        <NothingPinned />
      ) : (
        <form ref={form} className="fields tests" onSubmit={(event) => event.preventDefault()}>
          <div className="scroll">
            {suites.map((suite) => (
              <section key={suite} aria-label={`Suite ${suite}`}>
                {headingOf(suite)}
                <TestRows rows={rowsIn(suite, rows)} first={FIRST_ROWS_OF_SUITE} onRun={run} onRemove={setRemoving} />
              </section>
            ))}
            {rowsIn("", rows).length > 0 && headingOf("")}
            {sections.map(({ kind, rows: listed, problems }) => (
              <section key={kind} aria-label={TITLES[kind]}>
                <h2>
                  {TITLES[kind]} <span className="muted">{listed.length}</span>
                </h2>
                {problems.length > 0 && (
                  <div className="notice error refusal">
                    <strong>{count(problems.length, "file")} cannot be read, and will not run.</strong>
                    {problems.map((reason) => (
                      <p key={reason}>{reason}</p>
                    ))}
                  </div>
                )}
                <TestRows rows={listed} onRun={run} onRemove={setRemoving} />
              </section>
            ))}
          </div>
          <RunSettings settings={settings} change={change}>
            <EditFields settings={settings} change={change} />
          </RunSettings>
        </form>
      )}
      {removing && <Removal pin={removing} onClose={() => setRemoving(undefined)} />}
    </div>
  );
}
