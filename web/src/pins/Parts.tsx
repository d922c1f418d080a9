import { Fragment } from "react";
import type { Api } from "../api/types";
import { LongText } from "../components/Text";
import { describeCalls } from "../format";
import type { Pin } from "./hooks";

const SHOWN_STEPS = 40;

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
