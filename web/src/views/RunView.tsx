import { Link } from "wouter";
import { useRun, useSteps } from "../api/hooks";
import { refOf, stepUrl } from "../api/refs";
import { CopyButton, Empty, More, Pending, Status } from "../components/States";
import { UsageChart } from "../components/UsageChart";
import { compareUrl, count, dollars, duration, isCostKnown, number, runUrl, tokens, tokensInWords, totalCost } from "../format";
import { RunStatus } from "./Runs";

const BranchedFrom = ({ source }: { source: string }) => (
  <span className="muted line">
    Branched from <Link href={runUrl(source)}>{useRun(source).data?.name ?? source}</Link>
  </span>
);

export function RunView({ run: ref }: { run: string }) {
  const query = useRun(ref);
  const steps = useSteps(ref);
  const run = query.data;
  if (!run) return <Pending query={query} />;
  const ordered = steps.items.toReversed();
  const allServed = ordered.length === run.totals.attempts && ordered.every((step) => step.servedFrom);
  return (
    <div className="page">
      <title>{`${run.name ?? run.id} · ForkMind`}</title>
      <header className="bar">
        <Link href="/runs" className="crumb">
          Runs
        </Link>
        <h1>{run.name ?? run.id}</h1>
        <RunStatus run={run} />
        <span className="muted grow">
          {count(run.totals.attempts, "step")}
          {!allServed && ` · ${tokensInWords(run.totals)}`}
          {isCostKnown(run.totals) && ` · ${totalCost(run.totals)}`}
        </span>
        {run.branchOf && <BranchedFrom source={run.branchOf} />}
        {run.command.length > 0 && <CopyButton label="Copy rerun command" text={() => `forkmind rerun ${run.id}`} />}
        <Link
          className="button"
          href={run.rerunOf ? compareUrl(`run:${run.rerunOf}`, `run:${run.id}`) : compareUrl(`run:${run.id}`, "")}
        >
          {run.rerunOf ? "Compare with the original" : "Compare"}
        </Link>
      </header>
      <div className="scroll">
        {!steps.query.data ? (
          <Pending query={steps.query} />
        ) : ordered.length === 0 ? (
          <Empty title="This run has made no call">
            <p>If it should have, look for a base URL written in the program's code.</p>
          </Empty>
        ) : (
          <>
            <UsageChart steps={ordered} />
            <More query={steps.query} />
            <table className="list">
              <thead>
                <tr>
                  <th className="figure">Step</th>
                  <th className="wide">Input and reply</th>
                  <th>Model</th>
                  <th className="figure">Tokens in → out</th>
                  <th className="figure">Cached</th>
                  <th className="figure">Cost</th>
                  <th className="figure">Time</th>
                  <th>State</th>
                </tr>
              </thead>
              <tbody>
                {ordered.map((step, at) => (
                  <tr key={at}>
                    <td className="figure muted">{step.step}</td>
                    <td className="wide">
                      <Link className="cover" href={stepUrl(refOf(step))}>
                        {step.prompt || step.id}
                      </Link>
                      <div className="muted">
                        {step.tools.length > 0 && <span className="chip tool">{step.tools.join(", ")}</span>}{" "}
                        {step.reply}
                      </div>
                    </td>
                    <td className="capped">{step.model}</td>
                    <td className="figure">{tokens(step)}</td>
                    <td className="figure">{number(step.cachedTokens)}</td>
                    <td className="figure">{dollars(step.cost)}</td>
                    <td className="figure">{duration(step.durationMs)}</td>
                    <td>
                      <Status state={step.state} label={step.servedFrom ? "served" : undefined} />
                    </td>
                  </tr>
                ))}
              </tbody>
            </table>
          </>
        )}
      </div>
    </div>
  );
}
