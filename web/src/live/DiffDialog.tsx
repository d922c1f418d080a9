import { useState } from "react";
import { Dialog } from "../components/Dialog";
import { Select } from "../components/Fields";
import { PatchLines } from "../components/Patch";
import { Pending } from "../components/States";
import { Differences } from "../views/Compare";
import { type FanOut, useDiff } from "./hooks";

const SHOWN_LINES = 2000;

function Patch({ path, patch }: { path: string; patch: string }) {
  const lines = patch
    .replace(/^--- .*\n\+\+\+ .*\n/, "")
    .trimEnd()
    .split("\n");
  return (
    <section className="patch">
      <h3 className="mono">{path}</h3>
      <PatchLines lines={lines.slice(0, SHOWN_LINES)} />
      {lines.length > SHOWN_LINES && <p className="muted">… `forkmind live diff` shows the rest.</p>}
    </section>
  );
}

function Diff({ snapshot, a, b }: { snapshot: string; a: string; b: string }) {
  const query = useDiff(snapshot, a, b);
  if (!query.data) return <Pending query={query} />;
  const { files, calls } = query.data;
  return (
    <>
      <h2>Files</h2>
      {files.map((file) => (
        <Patch key={file.path} {...file} />
      ))}
      {files.length === 0 && <p className="muted">Their files are the same.</p>}
      <h2>Calls</h2>
      {calls ? (
        <>
          {calls.kind === "nodes" && (
            <p className="muted">
              The figures cover all their calls since the branch point. The text is that of their last calls.
            </p>
          )}
          <Differences comparison={calls} />
        </>
      ) : (
        <p className="muted">One of them has no recorded call since the branch point.</p>
      )}
    </>
  );
}

export function DiffDialog({ name, fanOut, onClose }: { name: string; fanOut: FanOut; onClose: () => void }) {
  const [other, setOther] = useState("control");
  return (
    <Dialog
      title="Diff"
      subject={name}
      purpose={`A is ${other}, and B is ${name}.`}
      onSubmit={onClose}
      onClose={onClose}
    >
      <div className="scroll stack agent-diff">
        <Select label="Compare with" value={other} onChange={(event) => setOther(event.target.value)}>
          {fanOut.agents.map((agent) => agent.name !== name && <option key={agent.run}>{agent.name}</option>)}
        </Select>
        <Diff snapshot={fanOut.snapshot.id} a={other} b={name} />
      </div>
    </Dialog>
  );
}
