import { Check, StepForward } from "lucide-react";
import { Link } from "wouter";
import { type AttemptRef, stepUrl } from "../api/refs";
import type { Api } from "../api/types";
import { RoleButton } from "../components/RoleButton";
import type { Pin } from "./hooks";
import { Route } from "./Parts";
import { startFromTest } from "./pinDraft";

/** `follow` runs a trajectory again, and lets it take its new route to the end. */
export type Actions = { accept: (ref: AttemptRef) => void; isAccepting: boolean; follow: () => void };

// The checks that a new baseline settles. A judge compares with the baseline too, but is bound by its rubric.
const SETTLED_BY_ACCEPTING = ["similarity", "sequence", "unverifiable", "judge"];

/** Offers to make a trial the baseline, and says what that would pin. */
export function Acceptance({ pin, trial, actions }: { pin: Pin; trial: Api["Trial"]; actions: Actions }) {
  const { route = [], finished } = trial;
  const ref = trial.acceptRef as AttemptRef | null;
  if (!ref || (trial.ok && trial.stubbed.length === 0)) return null;
  const broken = trial.checks.filter(({ name, status }) => status === "fail" && !SETTLED_BY_ACCEPTING.includes(name));
  return (
    <section className="acceptance stack" aria-label="Accepting">
      {pin.kind === "trajectory" && <Route route={route} />}
      <p className="muted">
        Accept makes this {pin.kind === "case" ? "answer" : "route"} the baseline, with what it was run with. It sends
        nothing, and keeps the checks.
        {!finished && ` The run stopped at step ${route.length}, so the test would end there.`}
        {!finished && " Following the route runs it again to its end, with an error for each unrecorded tool result."}
      </p>
      {broken.length > 0 && (
        <p className="notice">Once accepted, it would still fail: {broken.map(({ name }) => name).join(", ")}.</p>
      )}
      <div className="row wrap">
        <RoleButton needs="member" type="button" disabled={actions.isAccepting} onClick={() => actions.accept(ref)}>
          <Check /> Accept
        </RoleButton>
        {!finished && (
          <RoleButton needs="member" type="button" onClick={actions.follow}>
            <StepForward /> Follow the new route
          </RoleButton>
        )}
        <Link
          className="button"
          href={`${stepUrl(ref)}?action=pin`}
          onClick={() => startFromTest(ref, pin, route.length)}
        >
          Pin with other checks
        </Link>
      </div>
    </section>
  );
}
