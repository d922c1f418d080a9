/** The form that pins each conversation of a run into a suite, and what came of it. */
import { useState } from "react";
import { Link } from "wouter";
import type { Api } from "../../api/types";
import { Dialog, Problem } from "../../components/Dialog";
import { Checkbox, Input, Select } from "../../components/Fields";
import { readerOf } from "../../components/forms";
import { RoleButton } from "../../components/RoleButton";
import { Notes } from "../../components/States";
import { count, number } from "../../format";
import { type Kind, type Pin, rowsOf, useBoard } from "../hooks";
import { suiteOf, suiteUrl } from "./address";
import { useRunPinning } from "./hooks";
import "./suites.css";

const NameList = ({ title, pins }: { title: string; pins: Pin[] }) =>
  pins.length > 0 && (
    <details>
      <summary>
        {title} <span className="muted">{number(pins.length)}</span>
      </summary>
      {pins.map(({ name }) => (
        <p key={name}>{name}</p>
      ))}
    </details>
  );

function Outcome({ pinned }: { pinned: Api["PinnedRun"] }) {
  const pins = [...pinned.new, ...pinned.updated];
  const warnings = pins.flatMap(({ name, notes }) => notes.map((note) => `${name}: ${note}`));
  return (
    <div className="scroll stack pinned-run" aria-live="polite">
      <p className="notice good">
        Pinned {count(pins.length, "test")} in the suite <strong>{pinned.suite}</strong>. Commit their files in the
        store.
      </p>
      <Notes notes={[...pinned.notes, ...warnings]} />
      <NameList title="New" pins={pinned.new} />
      <NameList title="Updated, with their checks kept" pins={pinned.updated} />
      <NameList title="Not in this run, and left as they were" pins={pinned.gone} />
    </div>
  );
}

export function PinRunDialog({ run, onClose }: { run: Api["Run"]; onClose: () => void }) {
  const pinning = useRunPinning();
  const board = useBoard();
  const [name, setName] = useState(run.name?.replaceAll("/", "-") ?? "");
  const [kind, setKind] = useState<Kind>("trajectory");
  const suite = name.trim();
  const earlier = rowsOf(board.data).filter(({ pin }) => suite && pin.kind === kind && suiteOf(pin.name) === suite);
  // Until the tests are known, pinning could replace some unseen.
  const isReady = board.isFetchedAfterMount && board.data && !pinning.isPending;

  function pin(form: FormData) {
    const systemFile = readerOf(form).read("systemFile").trim() || undefined;
    pinning.mutate({ kind, body: { run: run.id, name: suite, systemFile, subagents: form.has("subagents") } });
  }

  return (
    <Dialog small title="Pin the run" subject={run.name ?? run.id} focus="suite" onSubmit={pin} onClose={onClose}>
      {pinning.data ? (
        <Outcome pinned={pinning.data} />
      ) : (
        <div className="scroll stack">
          <p className="muted">Each conversation becomes a test, named after its task.</p>
          <Input label="Suite" name="suite" required value={name} onChange={(event) => setName(event.target.value)} />
          <Select label="Test" value={kind} onChange={(event) => setKind(event.target.value as Kind)}>
            <option value="trajectory">Each route of tool calls, as a trajectory</option>
            <option value="case">Each last answer, as a case</option>
          </Select>
          <Input label="File with the system prompt" name="systemFile" placeholder="As recorded" />
          <Checkbox label="Also pin the conversations of subagents" name="subagents" />
          {earlier.length > 0 && !pinning.isPending && (
            <p className="notice">
              This suite has {count(earlier.length, "test")} of that kind. Those with a task of this run get a new
              baseline, and keep their checks.
            </p>
          )}
        </div>
      )}
      <footer className="bar">
        <Problem>{(pinning.error ?? board.error)?.message}</Problem>
        {pinning.data ? (
          <Link className="button" href={suiteUrl(pinning.data.suite)}>
            Open the suite
          </Link>
        ) : (
          <RoleButton needs="member" type="submit" className="primary" disabled={!isReady}>
            {pinning.isPending ? "Pinning…" : earlier.length > 0 ? "Update" : "Pin"}
          </RoleButton>
        )}
      </footer>
    </Dialog>
  );
}
