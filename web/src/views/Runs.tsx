import { useState } from "react";
import { Link, useLocation, useSearch } from "wouter";
import { useRuns } from "../api/hooks";
import type { Api } from "../api/types";
import { Filters } from "../components/Filters";
import { Command, Empty, More, Pending, Status } from "../components/States";
import { compareUrl, count, number, runUrl, time, tokens, totalCost } from "../format";

export function RunStatus({ run }: { run: Api["Run"] }) {
  if (run.importedFrom) return <span className="chip">reconstructed</span>;
  if (run.endedAt === null) return <Status state="incomplete" label="not ended" />;
  return <Status state={run.exitCode ? "error" : "complete"} label={`exit ${run.exitCode ?? 0}`} />;
}

/** Marks a run that came from a shared file, a push or a pull, and the reruns of one. */
export function ReceivedMark({ run }: { run: Api["Run"] }) {
  if (!run.received) return null;
  return (
    <span className="chip" title="Its calls get your key only if you name a provider.">
      someone else's
    </span>
  );
}

export function Runs() {
  const search = useSearch();
  const [, navigate] = useLocation();
  const { query, items } = useRuns(new URLSearchParams(search).toString());
  const [picked, setPicked] = useState<string[]>([]);
  const hasAuthors = items.some((run) => run.author);
  const toggle = (id: string) =>
    setPicked(picked.includes(id) ? picked.filter((other) => other !== id) : [...picked.slice(-1), id]);
  return (
    <div className="page">
      <title>Runs · ForkMind</title>
      <header className="bar">
        <h1 className="grow">Runs</h1>
        <button
          type="button"
          disabled={picked.length < 2}
          onClick={() => navigate(compareUrl(`run:${picked[0]}`, `run:${picked[1]}`))}
        >
          {picked.length < 2 ? "Tick two runs to compare" : "Compare the two"}
        </button>
      </header>
      <Filters />
      <div className="scroll">
        {!query.data || query.error ? (
          <Pending query={query} />
        ) : items.length === 0 ? (
          <Empty title={search ? "No run matches" : "There are no runs yet"}>
            {search ? (
              <Link href="/runs">Clear the search and filters</Link>
            ) : (
              <Command>forkmind run -- python agent.py</Command>
            )}
          </Empty>
        ) : (
          <table className="list">
            <thead>
              <tr>
                <th aria-label="Compare" />
                <th className="wide">Run</th>
                {hasAuthors && <th>Author</th>}
                <th className="figure">Steps</th>
                <th className="figure">Tokens in → out</th>
                <th className="figure">Cost</th>
                <th>State</th>
                <th className="figure">Started</th>
              </tr>
            </thead>
            <tbody>
              {items.map((run) => (
                <tr key={run.id}>
                  <td>
                    <input
                      type="checkbox"
                      aria-label={`Compare ${run.name ?? run.id}`}
                      checked={picked.includes(run.id)}
                      onChange={() => toggle(run.id)}
                    />
                  </td>
                  <td className="wide">
                    <Link className="cover" href={runUrl(run.id)}>
                      {run.name ?? run.id} {run.rerunOf && <span className="chip replay">rerun</span>}{" "}
                      <ReceivedMark run={run} />
                    </Link>
                    <div className="muted mono">
                      {run.importedFrom
                        ? `${run.id} · imported from ${run.importedFrom}`
                        : run.command.join(" ") || run.id}
                    </div>
                  </td>
                  {hasAuthors && <td className="capped">{run.author}</td>}
                  <td className="figure">{number(run.totals.attempts)}</td>
                  <td className="figure">{tokens(run.totals)}</td>
                  <td className="figure">{totalCost(run.totals)}</td>
                  <td>
                    <RunStatus run={run} />
                    {run.totals.errors > 0 && <div className="muted">{count(run.totals.errors, "error")}</div>}
                  </td>
                  <td className="figure muted">{time(run.startedAt)}</td>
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
