import { Pin, Share2 } from "lucide-react";
import { Link } from "wouter";
import { useRun, useSteps } from "../api/hooks";
import type { Api } from "../api/types";
import { RoleButton } from "../components/RoleButton";
import { ServerLink } from "../components/ServerLink";
import { CopyButton, Empty, More, Pending } from "../components/States";
import { UsageChart } from "../components/UsageChart";
import { useParam } from "../components/useParam";
import { ContextOverview, ContextTab } from "../context/RunContext";
import { answerSource, compareUrl, count, isCostKnown, runUrl, tokensInWords, totalCost } from "../format";
import { GapNotice } from "../gaps/Gaps";
import { markInWords } from "../gaps/mark";
import { PinRunDialog } from "../pins/suites/PinRunDialog";
import { Files } from "../runs/Files";
import { useOtherCalls, useRunDetails } from "../runs/hooks";
import { RunInput } from "../runs/RunInput";
import { ShareDialog } from "../runs/ShareDialog";
import { Timeline } from "../runs/Timeline";
import { hasServer } from "../standalone/data";
import { ReceivedMark, RunStatus } from "./Runs";

const BranchedFrom = ({ source }: { source: string }) => (
  <span className="muted line">
    Branched from <ServerLink href={runUrl(source)}>{useRun(source).data?.name ?? source}</ServerLink>
  </span>
);

const COMMIT_DIGITS = 12;

function describeWorkspace({ root, commit, branch, commitAtEnd }: Api["RunFiles"]) {
  if (!commit) return root;
  const moved = commitAtEnd && commitAtEnd !== commit ? ` → ${commitAtEnd.slice(0, COMMIT_DIGITS)}` : "";
  return `${branch ?? "commit"} ${commit.slice(0, COMMIT_DIGITS)}${moved} · ${root}`;
}

function RunActions({ run, onAction }: { run: Api["Run"]; onAction: (action: string) => void }) {
  return (
    <>
      {run.command.length > 0 && <CopyButton label="Copy rerun command" text={() => `forkmind rerun ${run.id}`} />}
      {run.totals.attempts > 0 && (
        <RoleButton
          needs="member"
          type="button"
          title="Pin each conversation as a test"
          onClick={() => onAction("pin")}
        >
          <Pin /> Pin
        </RoleButton>
      )}
      <button type="button" title="Download the run for someone else" onClick={() => onAction("share")}>
        <Share2 /> Share
      </button>
      <Link
        className="button"
        href={run.rerunOf ? compareUrl(`run:${run.rerunOf}`, `run:${run.id}`) : compareUrl(`run:${run.id}`, "")}
      >
        {run.rerunOf ? "Compare with the original" : "Compare"}
      </Link>
    </>
  );
}

type TabsProps = { details: Api["RunDetails"] | undefined; tab: string; onTab: (tab: string) => void };

function RunTabs({ details, tab, onTab }: TabsProps) {
  const { workspace, input } = details ?? {};
  const tabButton = (name: string, label: string) => (
    <button type="button" aria-pressed={tab === name} onClick={() => onTab(name)}>
      {label}
    </button>
  );
  return (
    <nav className="tabs run-tabs" aria-label="Views of the run">
      {tabButton("", "Steps")}
      {tabButton("context", "Context")}
      {workspace && tabButton("files", "Files")}
      {input && tabButton("input", "Input")}
      {workspace && <span className="muted mono line">{describeWorkspace(workspace)}</span>}
    </nav>
  );
}

export function RunView({ run: ref }: { run: string }) {
  const query = useRun(ref);
  const steps = useSteps(ref);
  const calls = useOtherCalls(ref);
  const detailsQuery = useRunDetails(ref);
  const details = detailsQuery.data;
  const [tab, setTab] = useParam("tab");
  const [action, setAction] = useParam("action");
  const run = query.data;
  if (!run) return <Pending query={query} />;
  const ordered = steps.items;
  const marks = new Map(ordered.flatMap(({ reconstructed: mark }) => (mark ? [[markInWords(mark), mark]] : [])));
  const allServed = ordered.length === run.totals.attempts && ordered.every(answerSource);
  return (
    <div className="page">
      <title>{`${run.name ?? run.id} · ForkMind`}</title>
      <header className="bar run-bar">
        {hasServer && (
          <Link href="/runs" className="crumb">
            Runs
          </Link>
        )}
        <h1>{run.name ?? run.id}</h1>
        <RunStatus run={run} />
        {hasServer && <ReceivedMark run={run} />}
        <span className="muted grow">
          {count(run.totals.attempts, "step")}
          {run.author && ` by ${run.author}`}
          {details && details.otherCallCount > 0 && ` · ${count(details.otherCallCount, "other call")}`}
          {(!allServed || Boolean(run.totals.inputTokens)) && ` · ${tokensInWords(run.totals)}`}
          {isCostKnown(run.totals) && ` · ${totalCost(run.totals)}`}
        </span>
        {run.branchOf && <BranchedFrom source={run.branchOf} />}
        {hasServer && <RunActions run={run} onAction={setAction} />}
      </header>
      <RunTabs details={details} tab={tab} onTab={setTab} />
      <div className="scroll" key={tab}>
        {tab === "context" ? (
          <ContextTab run={run} />
        ) : tab === "files" ? (
          <div className="run-panel">
            <Files subject={`run:${run.id}`} ifNone="This run left the files as they were." />
          </div>
        ) : tab === "input" ? (
          <div className="run-panel">{details ? <RunInput details={details} /> : <Pending query={detailsQuery} />}</div>
        ) : !steps.query.data ? (
          <Pending query={steps.query} />
        ) : ordered.length + calls.items.length === 0 ? (
          <Empty title="This run has made no call">
            <p>If it should have, look for a base URL written in the program's code.</p>
          </Empty>
        ) : (
          <>
            {marks.size > 0 && (
              <div className="run-panel stack">
                {[...marks].map(([words, mark]) => (
                  <GapNotice key={words} mark={mark} />
                ))}
              </div>
            )}
            {ordered.length > 0 && <ContextOverview run={run} />}
            {ordered.length > 0 && <UsageChart steps={ordered} />}
            <Timeline
              run={run.id}
              steps={ordered}
              calls={calls.items}
              files={details?.workspace?.steps ?? []}
              until={steps.query.hasNextPage ? Math.max(...ordered.map((step) => step.step)) : Infinity}
            />
            <More query={steps.query} label="Show later steps" />
            <More query={calls.query} label="Show later calls to the provider, the web and MCP servers" />
          </>
        )}
      </div>
      {hasServer && action === "share" && (
        <ShareDialog run={run} hasFiles={Boolean(details?.workspace)} onClose={() => setAction("")} />
      )}
      {hasServer && action === "pin" && <PinRunDialog run={run} onClose={() => setAction("")} />}
    </div>
  );
}
