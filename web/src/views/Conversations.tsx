import { Link, useSearchParams } from "wouter";
import { useConversations } from "../api/hooks";
import { useLive } from "../api/live";
import { refOf, stepUrl } from "../api/refs";
import { Filters } from "../components/Filters";
import { Empty, More, NothingRecorded, Pending, Status } from "../components/States";
import { count, number, time, tokens, totalCost } from "../format";
import { hitUrl } from "../search/hooks";
import { Snippet } from "../search/Marked";

export function Conversations() {
  const [params] = useSearchParams();
  const { query, items } = useConversations(params.toString());
  const filtered = params.size > 0;
  const { inFlight } = useLive();
  const rows = items.filter((row, at) => items.findIndex((other) => other.id === row.id) === at);
  const hasAuthors = rows.some((row) => row.latest.author);
  const starting = filtered
    ? []
    : inFlight.filter((call) => !call.parentId && !call.origin && !rows.some((row) => row.id === call.id));
  return (
    <div className="page">
      <title>Conversations · ForkMind</title>
      <header className="bar">
        <h1>Conversations</h1>
        {inFlight.length > 0 && <span className="status streaming">{count(inFlight.length, "call")} streaming</span>}
      </header>
      <Filters />
      <div className="scroll">
        {!query.data || query.error ? (
          <Pending query={query} />
        ) : rows.length + starting.length === 0 && !filtered ? (
          <NothingRecorded />
        ) : rows.length + starting.length === 0 ? (
          <Empty title="No conversation matches">
            <Link href="/">Clear the search and filters</Link>
          </Empty>
        ) : (
          <table className="list">
            <thead>
              <tr>
                <th className="wide">Conversation</th>
                <th>Model</th>
                {hasAuthors && <th title="Of the last call">Author</th>}
                <th className="figure">Steps</th>
                <th className="figure">Tokens in → out</th>
                <th className="figure">Cost</th>
                <th>State</th>
                <th className="figure">Last call</th>
              </tr>
            </thead>
            <tbody>
              {starting.map((call, at) => (
                <tr key={at}>
                  <td className="wide">
                    <div>{call.prompt || call.id}</div>
                  </td>
                  <td className="capped" colSpan={hasAuthors ? 5 : 4}>
                    {call.model}
                  </td>
                  <td colSpan={2}>
                    <span className="status streaming">streaming</span>
                  </td>
                </tr>
              ))}
              {rows.map(({ id, title, steps, totals, latest, hit, hitCount }) => (
                <tr key={id}>
                  <td className="wide">
                    <Link className="cover" href={hit ? hitUrl(hit, params) : stepUrl(refOf(latest))}>
                      {title || id}
                    </Link>
                    {hit ? (
                      <div className="muted">
                        {hit.place !== "ref" && <span className="chip">{count(hitCount, "hit")}</span>}{" "}
                        <Snippet hit={hit} />
                      </div>
                    ) : (
                      <div className="muted">{latest.reply || latest.tools.join(", ")}</div>
                    )}
                  </td>
                  <td className="capped">{latest.model}</td>
                  {hasAuthors && <td className="capped">{latest.author}</td>}
                  <td className="figure">{number(steps)}</td>
                  <td className="figure">{tokens(totals)}</td>
                  <td className="figure">{totalCost(totals)}</td>
                  <td>
                    <Status state={latest.state} />
                    {totals.errors > 0 && <div className="muted">{count(totals.errors, "error")}</div>}
                  </td>
                  <td className="figure muted">{time(latest.timestamp)}</td>
                </tr>
              ))}
            </tbody>
          </table>
        )}
        <More query={query} />
      </div>
    </div>
  );
}
