/** What `explain` found in a run. The server puts the dearest first. */
import { Fragment, useEffect, useRef, useState } from "react";
import { Link } from "wouter";
import { refOf, stepUrl } from "../api/refs";
import type { Api } from "../api/types";
import { useParam } from "../components/useParam";
import { count, dollars, number, roughly } from "../format";

type Finding = Api["Finding"];
type Props = { report: Api["Explanation"] };

const MAX_HEADLINES = 5;
const STEPS_SHOWN_AT_FIRST = 12;
const CONTEXT_TAB = "?tab=context";

function wasteOf({ cost, tokens }: Finding) {
  if (cost) return `≈ ${dollars(cost)}`;
  return tokens ? `≈ ${roughly(tokens)} tokens` : "";
}

function StepLinks({ numbers, steps }: { numbers: number[]; steps: Api["StepContext"][] }) {
  const [showsAll, setShowsAll] = useState(false);
  const stepsByNumber = new Map(steps.map((step) => [step.step, step]));
  const shown = showsAll ? numbers : numbers.slice(0, STEPS_SHOWN_AT_FIRST);
  const shownSteps = shown.flatMap((stepNumber) => stepsByNumber.get(stepNumber) ?? []);
  return (
    <dd className="row wrap">
      {shownSteps.map((step) => (
        <Link key={step.step} href={stepUrl(refOf(step))} aria-label={`Step ${step.step}`}>
          {step.step}
        </Link>
      ))}
      {numbers.length > STEPS_SHOWN_AT_FIRST && (
        <button type="button" className="link" onClick={() => setShowsAll(!showsAll)}>
          {showsAll ? "Show fewer" : `and ${number(numbers.length - shown.length)} more`}
        </button>
      )}
    </dd>
  );
}

function FindingCard({ finding, report, isChosen }: Props & { finding: Finding; isChosen: boolean }) {
  const card = useRef<HTMLElement>(null);
  useEffect(() => {
    if (isChosen) card.current?.focus();
  }, [isChosen]);
  return (
    <article className="waste" ref={card} tabIndex={-1}>
      <header className="row">
        <span className="chip fork">{finding.kind}</span>
        <h3 className="grow">{finding.title}</h3>
        <strong className="figure">{wasteOf(finding)}</strong>
      </header>
      <dl>
        <dt>{finding.steps.length === 1 ? "Step" : "Steps"}</dt>
        <StepLinks numbers={finding.steps} steps={report.steps} />
        {finding.evidence.map(({ label, text }, at) => (
          <Fragment key={at}>
            <dt>{label}</dt>
            <dd className="mono">{text}</dd>
          </Fragment>
        ))}
        <dt>What to do</dt>
        <dd>{finding.advice}</dd>
      </dl>
    </article>
  );
}

/** Each finding with its steps, its evidence and what to do. */
export function Findings({ report }: Props) {
  const [chosen] = useParam("finding");
  return (
    <section className="stack" aria-label="Findings">
      <h2>
        {report.findings.length > 0 ? count(report.findings.length, "finding") : "No findings"}{" "}
        {report.findings.length > 1 && (
          <span className="muted">Dearest first. Costs are estimates, and may overlap.</span>
        )}
      </h2>
      {report.findings.length === 0 && <p className="muted">No known kind of waste shows in this run.</p>}
      {report.findings.map((finding, at) => (
        <FindingCard key={at} finding={finding} report={report} isChosen={chosen === String(at + 1)} />
      ))}
    </section>
  );
}

/** The titles of the dearest findings, as links to the rest. */
export function Headlines({ report: { findings } }: Props) {
  if (findings.length === 0) return null;
  return (
    <section className="headlines" aria-label="Findings">
      <Link href={CONTEXT_TAB}>{count(findings.length, "finding")}</Link>
      {findings.slice(0, MAX_HEADLINES).map((finding, at) => (
        <Link key={at} className="headline" href={`${CONTEXT_TAB}&finding=${at + 1}`} title={finding.title}>
          <span className="chip fork">{finding.kind}</span>
          <span className="figure muted">{wasteOf(finding)}</span>
          <span className="line">{finding.title}</span>
        </Link>
      ))}
    </section>
  );
}
