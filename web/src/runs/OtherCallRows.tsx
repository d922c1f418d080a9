import { useState } from "react";
import type { Api } from "../api/types";
import { Notes, Pending, Status } from "../components/States";
import { dollars, duration, tokens } from "../format";
import { hasServer } from "../standalone/data";
import { Excerpt } from "./Excerpt";
import { useOtherCall } from "./hooks";

type Props = { run: string; call: Api["OtherCall"] };

function Bodies({ run, call }: Props) {
  const query = useOtherCall(run, call.number);
  if (!query.data) return <Pending query={query} />;
  const ifCut = !hasServer
    ? "The rest is not in this page."
    : `\`forkmind show run:${run} --other-call ${call.number} --full\` prints it all.`;
  return (
    <div className="stack">
      <p className="mono path">
        {call.method} {call.target}
      </p>
      <Notes notes={call.notes} />
      <h3>Request</h3>
      <Excerpt excerpt={query.data.request} ifCut={ifCut} />
      <h3>Response</h3>
      <Excerpt excerpt={query.data.response} ifCut={ifCut} />
    </div>
  );
}

function outcome(call: Api["OtherCall"]) {
  if (call.refused) return "refused";
  if (call.served) return "served";
  return call.state === "error" && call.status ? `error ${call.status}` : call.state;
}

/** An other call in the table of a run's steps. A click unfolds its request and its response. */
export function OtherCallRows({ run, call }: Props) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <tr className="other-call">
        <td />
        <td className="wide">
          <button type="button" className="cover" aria-expanded={open} onClick={() => setOpen(!open)}>
            <span className="chip replay">{call.kind}</span>{" "}
            <span className="mono">
              {call.method} {call.target}
            </span>
          </button>
        </td>
        <td className="capped">{call.model}</td>
        <td className="figure">{call.kind === "provider" && tokens(call)}</td>
        <td />
        <td className="figure">{call.kind === "provider" && dollars(call.cost)}</td>
        <td className="figure">{duration(call.durationMs)}</td>
        <td>
          <Status state={call.state} label={outcome(call)} />
        </td>
      </tr>
      {open && (
        <tr>
          <td />
          <td colSpan={7} className="bodies">
            <Bodies run={run} call={call} />
          </td>
        </tr>
      )}
    </>
  );
}
