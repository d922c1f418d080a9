/** Turns a report into a regression case. */
import { Pin } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { RoleButton } from "../components/RoleButton";
import { Notes } from "../components/States";
import { rowsOf, useBoard } from "../pins/hooks";
import { usePinningReport } from "./hooks";
import type { Report } from "./types";

const NAME_CHARACTERS = 48;

function suggestedName(report: Report) {
  const words = report.behaviour.toLowerCase().match(/[a-z0-9_]+/g) ?? [];
  return ["never", ...words].join("-").slice(0, NAME_CHARACTERS).replace(/-$/, "");
}

export function PinReport({ report }: { report: Report }) {
  const [name, setName] = useState(() => suggestedName(report));
  const pinning = usePinningReport(report.id);
  const board = useBoard();
  const isTaken = rowsOf(board.data).some(({ pin }) => pin.kind === "case" && pin.name === name.trim());
  if (pinning.data) {
    return (
      <div className="stack" role="status">
        <p className="notice good">
          Pinned as <code>{pinning.data.file}</code>. It fails while the model does this.{" "}
          <Link href="/tests">Open the tests</Link>
        </p>
        <Notes notes={pinning.data.notes} />
      </div>
    );
  }
  return (
    <form
      className="row wrap"
      onSubmit={(event) => {
        event.preventDefault();
        pinning.mutate(name.trim());
      }}
    >
      <input
        className="grow"
        aria-label="Name of the test"
        required
        value={name}
        onChange={(event) => setName(event.target.value)}
      />
      {/* Until the tests are known, pinning could replace one unseen. */}
      <RoleButton needs="member" type="submit" className="primary" disabled={pinning.isPending || !board.data}>
        <Pin /> {isTaken && !pinning.isPending ? "Replace the test" : "Pin as a test"}
      </RoleButton>
      {pinning.error && (
        <p className="failure why-whole-line" role="alert">
          {pinning.error.message}
        </p>
      )}
    </form>
  );
}
