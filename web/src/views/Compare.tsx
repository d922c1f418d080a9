import { ArrowLeftRight } from "lucide-react";
import type { ReactNode } from "react";
import { useEffect, useState } from "react";
import { Link, useLocation } from "wouter";
import { useComparison } from "../api/hooks";
import { compareStepsUrl, refOf, stepUrl } from "../api/refs";
import type { Api } from "../api/types";
import { RunLink } from "../components/RunLink";
import { Empty, Pending } from "../components/States";
import { Spans } from "../components/Text";
import { useParam } from "../components/useParam";
import { compareUrl, count, dollars, duration, nodeUrl, number, UNKNOWN } from "../format";
import { ConversationDiffs } from "../runs/ConversationDiffs";
import { Files } from "../runs/Files";

const CALL_OPS = { changed: "other arguments", added: "only in B", removed: "only in A" };

const FIGURES = [
  ["inputTokens", "Input tokens", number],
  ["outputTokens", "Output tokens", number],
  ["cachedTokens", "Cached tokens", number],
  ["cost", "Cost", dollars],
  ["durationMs", "Time", duration],
] as const;

const Deltas = ({ comparison }: { comparison: Api["Comparison"] }) => (
  <table className="deltas" aria-label="Deltas">
    <thead>
      <tr>
        <td />
        {FIGURES.map(([name, label]) => (
          <th key={name}>{label}</th>
        ))}
      </tr>
    </thead>
    <tbody>
      {comparison.figures.map((figures, side) => (
        <tr key={side}>
          <th>{"AB"[side]}</th>
          {FIGURES.map(([name, , show]) => (
            <td key={name}>{show(figures[name])}</td>
          ))}
        </tr>
      ))}
      <tr className="total">
        <th>B − A</th>
        {FIGURES.map(([name, , show]) => {
          const delta = comparison.deltas[name];
          const sign = !delta ? "" : delta > 0 ? "+" : "−";
          return <td key={name}>{delta === null ? UNKNOWN : sign + show(Math.abs(delta))}</td>;
        })}
      </tr>
    </tbody>
  </table>
);

const Pair = ({ title, a, b }: { title: string; a: ReactNode; b: ReactNode }) => (
  <section className="pair">
    <h3>{title}</h3>
    <div>{a}</div>
    <div>{b}</div>
  </section>
);

const TextPair = ({ title, spans }: { title: string; spans: Api["Span"][] }) =>
  spans.length > 0 && (
    <Pair title={title} a={<Spans spans={spans} without="added" />} b={<Spans spans={spans} without="removed" />} />
  );

function ChangePair({ title, changes }: { title: string; changes: Api["Change"][] }) {
  const side = (value: "old" | "new", absent: string, Mark: "del" | "ins") =>
    changes
      .filter((change) => change.op !== absent)
      .map((change) => (
        <div key={change.path} className="spans mono">
          {change.path}: <Mark>{JSON.stringify(change[value]).slice(0, 2000)}</Mark>
        </div>
      ));
  return <Pair title={title} a={side("old", "added", "del")} b={side("new", "removed", "ins")} />;
}

function StepLink({ step }: { step: Api["StepDiff"] }) {
  const [a, b] = [step.aRef, step.bRef].map((ref) => (ref ? refOf({ ref }) : undefined));
  if (a && b) {
    const same = step.sameRequest && step.sameReply;
    return (
      <Link href={compareStepsUrl(a, b)} className={same ? "chip" : "chip fork"}>
        {step.aStep === step.bStep ? step.aStep : `A ${step.aStep}, B ${step.bStep}`} {same ? "same" : "differs"}
      </Link>
    );
  }
  const only = a ?? b;
  if (!only) return null;
  return (
    <Link href={stepUrl(only)} className="chip fork">
      {step.aStep ?? step.bStep} only in {a ? "A" : "B"}
    </Link>
  );
}

function Steps({ steps }: { steps: Api["StepDiff"][] }) {
  const earlier = steps.filter((step) => step.beforeBranch);
  const compared = steps.filter((step) => !step.beforeBranch);
  return (
    <nav className="row wrap" aria-label="Steps">
      <span className="muted">Steps</span>
      {earlier[0] && (
        <span className="chip">
          {count(earlier.length, "step")} of {earlier[0].a ? "A" : "B"} before the branch
        </span>
      )}
      {compared.map((step) => (
        <StepLink key={step.number} step={step} />
      ))}
    </nav>
  );
}

export function Differences({ comparison }: { comparison: Api["Comparison"] }) {
  const conversations = comparison.conversations ?? [];
  const same = comparison.messages.filter((message) => message.op === "same").length;
  return (
    <div className="comparison">
      <p>
        {comparison.firstDifference ? (
          <>
            They first differ at <strong>{comparison.firstDifference}</strong>.
          </>
        ) : comparison.files?.total ? (
          "Their steps are the same, and their files differ."
        ) : (
          "Their content is the same."
        )}{" "}
        {comparison.ancestorRef ? (
          <>
            Their common ancestor is{" "}
            <Link className="mono" href={stepUrl(refOf({ ref: comparison.ancestorRef }))}>
              {comparison.commonAncestor}
            </Link>
            .
          </>
        ) : (
          "They have no common ancestor."
        )}
      </p>
      <Deltas comparison={comparison} />
      {conversations.length > 1 ? (
        <>
          <ConversationDiffs
            key={`${comparison.a} ${comparison.b}`}
            conversations={conversations}
            showSteps={(numbers) => <Steps steps={numbers.flatMap((number) => comparison.steps[number - 1] ?? [])} />}
          />
          {comparison.firstDifference && <h2>The first difference</h2>}
        </>
      ) : (
        comparison.steps.length > 0 && <Steps steps={comparison.steps} />
      )}
      <div className="pair sides">
        {[comparison.a, comparison.b].map((ref, side) => (
          <strong key={side}>
            {"AB"[side]}{" "}
            {comparison.kind === "runs" ? (
              <RunLink id={ref} />
            ) : (
              <Link className="mono" href={nodeUrl(ref)}>
                {ref}
              </Link>
            )}
          </strong>
        ))}
      </div>
      {comparison.parameters.length > 0 && <ChangePair title="Parameters and state" changes={comparison.parameters} />}
      {same > 0 && <p className="muted">{count(same, "message")} the same on both sides.</p>}
      {comparison.messages.map((message, at) => (
        <TextPair
          key={at}
          title={`${message.role} ${message.a || message.b || ""} · ${message.op}`}
          spans={message.spans}
        />
      ))}
      <TextPair title="Reasoning" spans={comparison.reasoning} />
      <TextPair title="Reply" spans={comparison.reply} />
      {comparison.toolCalls.map((call, at) =>
        call.op === "same" ? (
          <p key={at} className="muted">
            The call of {call.name} is the same on both sides.
          </p>
        ) : (
          <ChangePair key={at} title={`Call of ${call.name} · ${CALL_OPS[call.op]}`} changes={call.arguments} />
        ),
      )}
      {comparison.files && (
        <>
          <h2>Files at the end, from A to B</h2>
          <Files subject={comparison.a} against={comparison.b} ifNone="Their files are the same." />
        </>
      )}
    </div>
  );
}

/** The form that names the two sides. It follows the address without being replaced, which would lose the focus. */
function Sides({ a, b }: { a: string; b: string }) {
  const [, navigate] = useLocation();
  const [typed, setTyped] = useState({ a, b });
  useEffect(() => setTyped({ a, b }), [a, b]);
  const open = (first: string, second: string) => navigate(compareUrl(first.trim(), second.trim()));
  const field = (side: "a" | "b") => (
    <input
      className="grow"
      aria-label={side.toUpperCase()}
      placeholder={`${side.toUpperCase()}: a node, tag or run`}
      value={typed[side]}
      onChange={(event) => setTyped({ ...typed, [side]: event.target.value })}
      required
    />
  );
  return (
    <form
      className="filters"
      onSubmit={(event) => {
        event.preventDefault();
        open(typed.a, typed.b);
      }}
    >
      {field("a")}
      <button type="button" aria-label="Swap sides" onClick={() => open(typed.b, typed.a)}>
        <ArrowLeftRight />
      </button>
      {field("b")}
      <button type="submit" className="primary">
        Compare
      </button>
    </form>
  );
}

export function Compare() {
  const [[a], [b]] = [useParam("a"), useParam("b")];
  const query = useComparison(a, b);
  return (
    <div className="page">
      <title>Compare · ForkMind</title>
      <header className="bar">
        <h1>Compare</h1>
      </header>
      <Sides a={a} b={b} />
      <div className="scroll">
        {!(a && b) ? (
          <Empty title="Choose two nodes or two runs">
            <p>
              Name them above, shift-click a second node in a <Link href="/">conversation</Link>, or tick two{" "}
              <Link href="/runs">runs</Link>.
            </p>
          </Empty>
        ) : query.data ? (
          <Differences comparison={query.data} />
        ) : (
          <Pending query={query} />
        )}
      </div>
    </div>
  );
}
