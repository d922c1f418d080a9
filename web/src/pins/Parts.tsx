import { Check, Minus, X } from "lucide-react";
import { Fragment } from "react";
import { useInspection } from "../api/hooks";
import type { Api } from "../api/types";
import { LongText } from "../components/Text";
import { describeCalls } from "../format";
import type { Pin } from "./hooks";

const SHOWN_STEPS = 40;
const MARKS = { pass: Check, fail: X, skipped: Minus };

/** The names of the tools that each step calls. */
export const Route = ({ route }: { route: string[][] }) => (
  <div className="row wrap route">
    {route.slice(0, SHOWN_STEPS).map((tools, at) => (
      <Fragment key={at}>
        {at > 0 && <span className="muted">→</span>}
        <span className={tools.length > 0 ? "chip tool" : "muted"}>{tools.join(" + ") || "answer"}</span>
      </Fragment>
    ))}
    {route.length > SHOWN_STEPS && <span className="muted">and {route.length - SHOWN_STEPS} more</span>}
  </div>
);

export const TurnContent = ({ turn }: { turn: Api["Turn"] }) => (
  <>
    {(turn.text || turn.refusal) && <LongText text={turn.text || turn.refusal} />}
    {turn.toolCalls.length > 0 && <LongText text={describeCalls(turn.toolCalls)} />}
    {turn.error && <p className="failure">{turn.error}</p>}
  </>
);

export const Assertions = ({ pin }: { pin: Pin }) => (
  <div className="row wrap">
    {pin.checks.map((check, at) => (
      <span key={at} className="chip wrap">
        {check}
      </span>
    ))}
  </div>
);

export const Checks = ({ checks }: { checks: Api["Check"][] }) => (
  <ul className="checks" aria-label="Checks">
    {checks.map(({ name, status, detail }, at) => {
      const Mark = MARKS[status];
      return (
        <li key={at} className={status}>
          <Mark role="img" aria-label={status} />
          <span>
            <strong>{name}</strong>{" "}
            <span className="muted">
              {status === "skipped" ? ["skipped", detail].filter(Boolean).join(": ") : detail}
            </span>
          </span>
        </li>
      );
    })}
  </ul>
);

function Recorded({ nodeRef }: { nodeRef: string }) {
  const { data, error } = useInspection(nodeRef);
  return data ? <TurnContent turn={data.node.turn} /> : <p className="muted">{error?.message ?? "Loading…"}</p>;
}

type Sides = { baseline: string | null; candidate: string | null; pinnedText: string; ifNone?: string };

/** A trial that got no answer has no step to compare, so the file's own text stands in. */
export const BesideBaseline = ({ baseline, candidate, pinnedText, ifNone = "No answer" }: Sides) => (
  <div className="pair">
    <section className="stack" aria-label="Baseline">
      <strong>Baseline</strong>
      {baseline ? <Recorded nodeRef={baseline} /> : <LongText text={pinnedText} />}
    </section>
    <section className="stack" aria-label="Now">
      <strong>Now</strong>
      {candidate ? <Recorded nodeRef={candidate} /> : <p className="muted">{ifNone}</p>}
    </section>
  </div>
);
