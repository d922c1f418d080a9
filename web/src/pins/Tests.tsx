import { ChevronDown, ChevronRight, Play, Square, Trash2 } from "lucide-react";
import { useRef, useState } from "react";
import { Link } from "wouter";
import type { Api } from "../api/types";
import { Confirm } from "../components/Dialog";
import { Command, Empty, Notes, Pending, Status } from "../components/States";
import { count, isCostKnown, totalCost } from "../format";
import { type Pin, type Row, rowsOf, useAccepting, useBoard, useCancelling, useRemoval, useTestRuns } from "./hooks";
import { Assertions, Route } from "./Parts";
import { RunSettings, runningOf, useSettings } from "./RunSettings";
import { Verdict } from "./Verdict";
import "./pins.css";

const TITLES = { case: "Cases", trajectory: "Trajectories" };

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

function Standing({ running, cancelled, result }: Row) {
  if (running) return <span className="status streaming">running</span>;
  if (!result) return <span className="status muted">{cancelled ? "cancelled" : "not run"}</span>;
  const { ok, trials } = result.finished.verdict;
  const share = trials.length > 1 ? `, ${trials.filter((trial) => trial.ok).length} of ${trials.length} passing` : "";
  return <Status state={ok ? "complete" : "error"} label={(ok ? "passed" : "failed") + share} />;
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

type RowProps = { row: Row; onRun: (instead?: Api["RunOptions"]) => void; onRemove: () => void };

function TestRow({ row, onRun, onRemove }: RowProps) {
  const { pin, result } = row;
  const accepting = useAccepting(pin);
  // A failure, or a pass with stubs, is open and any other pass is closed, until that very run's result is toggled.
  const [toggledRun, setToggledRun] = useState<string>();
  const isToggled = toggledRun === result?.finished.run;
  const verdict = result?.finished.verdict;
  const isPlainPass = verdict?.ok && !result?.options.stubMissing;
  const open = result && Boolean(isPlainPass) === isToggled;
  const accepted = !result && accepting.data?.createdAt === pin.createdAt ? accepting.data : undefined;

  function run(instead?: Api["RunOptions"]) {
    accepting.reset();
    onRun(instead);
  }

  const follow = () => run({ ...result?.options, keepGoing: true, stubMissing: true });
  const actions = { accept: accepting.mutate, isAccepting: accepting.isPending, follow };
  return (
    <article className="test stack" aria-label={`${pin.kind} ${pin.name}`}>
      <div className="row">
        <h3 className="line" title={pin.file}>
          {pin.name}
        </h3>
        <span className="muted line grow">{[pin.model, pin.provider, pin.systemFile].filter(Boolean).join(" · ")}</span>
        {result ? (
          <button
            type="button"
            aria-expanded={Boolean(open)}
            onClick={() => setToggledRun(isToggled ? undefined : result.finished.run)}
          >
            <Standing {...row} /> {open ? <ChevronDown /> : <ChevronRight />}
          </button>
        ) : (
          <Standing {...row} />
        )}
        <button type="button" aria-disabled={row.running} onClick={() => row.running || run()}>
          <Play /> Run
        </button>
        <button type="button" className="quiet" aria-label="Remove" title="Remove" onClick={onRemove}>
          <Trash2 />
        </button>
      </div>
      {pin.description && <p>{pin.description}</p>}
      {pin.kind === "trajectory" ? <Route route={pin.route} /> : !open && <p className="line muted">{pin.baseline}</p>}
      {open ? (
        <Verdict key={result.finished.run} pin={pin} result={result} actions={actions} />
      ) : (
        <Assertions pin={pin} />
      )}
      {accepting.error && (
        <p className="notice error" role="alert">
          {accepting.error.message}
        </p>
      )}
      {accepted && (
        <div className="stack" aria-live="polite">
          <p className="notice good">
            Accepted as the baseline. Commit <code>{accepted.file}</code>.
          </p>
          <Notes notes={accepted.notes} />
        </div>
      )}
    </article>
  );
}

export function Tests() {
  const { start, isPending, refusals } = useTestRuns();
  const board = useBoard(isPending);
  const cancelling = useCancelling();
  const [settings, change] = useSettings();
  const [problem, setProblem] = useState<string>();
  const [removing, setRemoving] = useState<Pin>();
  const form = useRef<HTMLFormElement>(null);
  const rows = rowsOf(board.data);
  const sections = board.data?.filter((section) => section.rows.length + section.problems.length > 0);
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
          <button type="button" disabled={cancelling.isPending} onClick={() => cancelling.mutate(undefined)}>
            <Square /> Cancel
          </button>
        )}
        {rows.length > 0 && (
          <button
            type="button"
            className="primary"
            aria-disabled={busy}
            onClick={() => busy || run(rows.map((row) => row.pin))}
          >
            <Play /> {busy ? "Running…" : "Run all"}
          </button>
        )}
      </header>
      {[...new Set(problem ? [problem] : refusals)].map((error) => (
        <p key={error} className="notice error refusal" role="alert">
          {error}
        </p>
      ))}
      {!sections ? (
        <Pending query={board} />
      ) : sections.length === 0 ? (
        <NothingPinned />
      ) : (
        <form ref={form} className="fields tests" onSubmit={(event) => event.preventDefault()}>
          <div className="scroll">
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
                {listed.map((row) => (
                  <TestRow
                    key={row.pin.name}
                    row={row}
                    onRun={(instead) => run([row.pin], instead)}
                    onRemove={() => setRemoving(row.pin)}
                  />
                ))}
              </section>
            ))}
          </div>
          <RunSettings settings={settings} change={change} />
        </form>
      )}
      {removing && <Removal pin={removing} onClose={() => setRemoving(undefined)} />}
    </div>
  );
}
