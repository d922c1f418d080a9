import { ChevronDown, ChevronRight, Play, Trash2 } from "lucide-react";
import { useRef, useState } from "react";
import { Link } from "wouter";
import { Confirm } from "../components/Dialog";
import { Command, Empty, Pending, Status } from "../components/States";
import { count, dollars, runUrl } from "../format";
import { type Outcome, type Pin, type Result, usePins, useRemoval, useTestRuns } from "./hooks";
import { Assertions, Route } from "./Parts";
import { RunSettings, runningOf, useSettings } from "./RunSettings";
import { Verdict } from "./Verdict";
import "./pins.css";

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

function Totals({ reports }: Outcome) {
  const sum = (field: "passed" | "failed" | "cost" | "unpriced") =>
    reports.reduce((total, report) => total + (report[field] ?? 0), 0);
  const priced = reports.some((report) => report.cost !== null);
  return (
    <span role="status">
      <Status state={sum("failed") ? "error" : "complete"} label={`${sum("passed")} passed, ${sum("failed")} failed`} />
      <span className="muted">
        {" · "}
        {priced ? dollars(sum("cost")) + (sum("unpriced") ? "+" : "") : "cost unknown"}
        {reports.map(({ run, results }) => (
          <span key={run}>
            {" · "}
            <Link href={runUrl(run)}>{results[0]?.kind} run</Link>
          </span>
        ))}
      </span>
    </span>
  );
}

function Standing({ running, verdict }: Result) {
  if (running) return <span className="status streaming">running</span>;
  if (!verdict) return <span className="status muted">not run</span>;
  const { ok, trials } = verdict;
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

type RowProps = { pin: Pin; result: Result; onRun: () => void; onRemove: () => void };

function TestRow({ pin, result, onRun, onRemove }: RowProps) {
  const { verdict } = result;
  // A failure is open and a pass is closed, until that very result is toggled.
  const [toggled, setToggled] = useState<typeof verdict>();
  const open = verdict && verdict.ok === (toggled === verdict);
  return (
    <article className="test stack" aria-label={`${pin.kind} ${pin.name}`}>
      <div className="row">
        <h3 className="line" title={pin.file}>
          {pin.name}
        </h3>
        <span className="muted line grow">{[pin.model, pin.provider, pin.systemFile].filter(Boolean).join(" · ")}</span>
        {verdict ? (
          <button
            type="button"
            aria-expanded={open}
            onClick={() => setToggled(toggled === verdict ? undefined : verdict)}
          >
            <Standing {...result} /> {open ? <ChevronDown /> : <ChevronRight />}
          </button>
        ) : (
          <Standing {...result} />
        )}
        <button type="button" disabled={result.running} onClick={onRun}>
          <Play /> Run
        </button>
        <button type="button" className="quiet" aria-label="Remove" title="Remove" onClick={onRemove}>
          <Trash2 />
        </button>
      </div>
      {pin.description && <p>{pin.description}</p>}
      {pin.kind === "trajectory" ? <Route route={pin.route} /> : !open && <p className="line muted">{pin.baseline}</p>}
      {open ? <Verdict pin={pin} verdict={verdict} edit={result.edit} /> : <Assertions pin={pin} />}
    </article>
  );
}

export function Tests() {
  const [cases, trajectories] = [usePins("case"), usePins("trajectory")];
  const { start, resultOf, latest, busy } = useTestRuns();
  const [settings, change] = useSettings();
  const [problem, setProblem] = useState<string>();
  const [removing, setRemoving] = useState<Pin>();
  const form = useRef<HTMLFormElement>(null);
  const listings = { Cases: cases.data, Trajectories: trajectories.data };
  const all = Object.values(listings).flatMap((listing) => listing?.items ?? []);
  const unreadable = Object.values(listings).some((listing) => listing?.problems.length);

  function run(pins: Pin[]) {
    if (!form.current?.reportValidity()) return;
    setProblem(undefined);
    try {
      start(runningOf(pins, settings));
    } catch (error) {
      setProblem((error as Error).message);
    }
  }

  return (
    <div className="page">
      <title>Tests · ForkMind</title>
      <header className="bar">
        <h1 className="grow">Tests</h1>
        {latest && latest.reports.length > 0 && <Totals {...latest} />}
        {all.length > 0 && (
          <button type="button" className="primary" disabled={busy} onClick={() => run(all)}>
            <Play /> {busy ? "Running…" : "Run all"}
          </button>
        )}
      </header>
      {[...new Set(problem ? [problem] : latest?.errors)].map((error) => (
        <p key={error} className="notice error refusal" role="alert">
          {error}
        </p>
      ))}
      {!cases.data || !trajectories.data ? (
        <Pending query={cases.data ? trajectories : cases} />
      ) : all.length === 0 && !unreadable ? (
        <NothingPinned />
      ) : (
        <form ref={form} className="fields tests" onSubmit={(event) => event.preventDefault()}>
          <div className="scroll">
            {Object.entries(listings).map(
              ([title, listing]) =>
                listing &&
                listing.items.length + listing.problems.length > 0 && (
                  <section key={title} aria-label={title}>
                    <h2>
                      {title} <span className="muted">{listing.items.length}</span>
                    </h2>
                    {listing.problems.length > 0 && (
                      <div className="notice error refusal">
                        <strong>
                          {title} cannot run while {count(listing.problems.length, "file")} cannot be read.
                        </strong>
                        {listing.problems.map((reason) => (
                          <p key={reason}>{reason}</p>
                        ))}
                      </div>
                    )}
                    {listing.items.map((pin) => (
                      <TestRow
                        key={pin.name}
                        pin={pin}
                        result={resultOf(pin)}
                        onRun={() => run([pin])}
                        onRemove={() => setRemoving(pin)}
                      />
                    ))}
                  </section>
                ),
            )}
          </div>
          <RunSettings settings={settings} change={change} />
        </form>
      )}
      {removing && <Removal pin={removing} onClose={() => setRemoving(undefined)} />}
    </div>
  );
}
