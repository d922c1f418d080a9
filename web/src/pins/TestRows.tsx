/** The tests of a list, each with its verdict and its buttons. */
import { ChevronDown, ChevronRight, Play, Trash2 } from "lucide-react";
import { useState } from "react";
import type { Api } from "../api/types";
import { RoleButton } from "../components/RoleButton";
import { Notes, Status } from "../components/States";
import { number } from "../format";
import { type Pin, type Row, useAccepting } from "./hooks";
import { Assertions, Route } from "./Parts";
import { Verdict } from "./Verdict";

const ROWS_AT_A_TIME = 100;

function Standing({ running, cancelled, result }: Row) {
  if (running) return <span className="status streaming">running</span>;
  if (!result) return <span className="status muted">{cancelled ? "cancelled" : "not run here"}</span>;
  const { ok, trials } = result.finished.verdict;
  const share = trials.length > 1 ? `, ${trials.filter((trial) => trial.ok).length} of ${trials.length} passing` : "";
  return <Status state={ok ? "complete" : "error"} label={(ok ? "passed" : "failed") + share} />;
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
        <RoleButton needs="member" type="button" aria-disabled={row.running} onClick={() => row.running || run()}>
          <Play /> Run
        </RoleButton>
        <RoleButton needs="admin" type="button" className="quiet" aria-label="Remove" title="Remove" onClick={onRemove}>
          <Trash2 />
        </RoleButton>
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

type RowsProps = {
  rows: Row[];
  /** How many are shown at first. */
  first?: number;
  onRun: (pins: Pin[], instead?: Api["RunOptions"]) => void;
  onRemove: (pin: Pin) => void;
};

export function TestRows({ rows, first = ROWS_AT_A_TIME, onRun, onRemove }: RowsProps) {
  const [limit, setLimit] = useState(first);
  const hidden = rows.slice(limit);
  const hiddenFailures = hidden.filter((row) => row.result && !row.result.finished.verdict.ok).length;
  return (
    <>
      {rows.slice(0, limit).map((row) => (
        <TestRow
          key={`${row.pin.kind} ${row.pin.name}`}
          row={row}
          onRun={(instead) => onRun([row.pin], instead)}
          onRemove={() => onRemove(row.pin)}
        />
      ))}
      {hidden.length > 0 && (
        <button type="button" className="more" onClick={() => setLimit(limit + ROWS_AT_A_TIME)}>
          Show more of the other {number(hidden.length)}
          {hiddenFailures > 0 && `, of which ${number(hiddenFailures)} failed`}
        </button>
      )}
    </>
  );
}
