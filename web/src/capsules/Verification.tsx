import { Link } from "wouter";
import type { Api } from "../api/types";
import { Status } from "../components/States";

const STATES = { ok: "complete", damaged: "error", absent: "incomplete", offline: "incomplete" } as const;

export const Verification = ({ ok, problems, replicas }: Api["CapsuleCheck"]) => (
  <section className="stack verification" aria-label="Verification" aria-live="polite">
    <p className={ok ? "notice good" : "notice error"}>
      {ok
        ? "This project's copy verifies: its parents resolve, it has no cycle, and every hash holds."
        : problems.join(" ")}
    </p>
    {replicas.map(({ target, state }) => (
      <div key={target} className="copy">
        <Status state={STATES[state]} label={state} /> <code>{target}</code>
      </div>
    ))}
    {replicas.length === 0 && <p className="muted">There is no replica.</p>}
    {replicas.some(({ state }) => (ok ? state === "damaged" || state === "absent" : state === "ok")) && (
      <p className="muted">
        To repair it, press Sync on the <Link href="/capsules">list of capsules</Link>.
      </p>
    )}
  </section>
);
