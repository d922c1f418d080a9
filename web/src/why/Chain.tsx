/** One cause, and each step by which it reached the blamed call. */
import { Link } from "wouter";
import { type AttemptRef, refOf } from "../api/refs";
import { quoteUrl, whyUrl } from "./address";
import { MarkedQuote } from "./Quotes";
import { Rates } from "./Rates";
import type { Cause, ChainLink, Report } from "./types";
import { stepName } from "./words";

const CARRIERS: Record<ChainLink["carrier"], string> = {
  reply: "The model passed it on",
  subagent: "A subagent passed it on",
  summary: "A summary passed it on",
  stored: "The model stored it with a tool",
};
const ROLES = {
  alone: undefined,
  together: "It acts only together with the other causes.",
  either: "It is enough alone, as each of the others is.",
};

export function Chain({ report, cause }: { report: Report; cause: Cause }) {
  const links = cause.via ?? [];
  const role = ROLES[cause.role ?? "alone"];
  const stepLink = (step: number | null, ref: string) => (
    <Link href={whyUrl(ref as AttemptRef, report.id)}>{stepName(step, ref)}</Link>
  );
  const effectOf = (next?: ChainLink) => (next ? "How often the model writes the next text" : "How often it happens");
  return (
    <ol className="why-chain" aria-label="From the cause to the call">
      <li className="cause">
        <h3>
          {stepLink(cause.step, cause.node)} This text came in
          {cause.calledAtStep != null && <span className="muted">, from the call in step {cause.calledAtStep}</span>}
        </h3>
        <MarkedQuote quote={cause} href={quoteUrl(report, cause)} />
        <Rates
          caption={effectOf(links[0])}
          rows={[
            { label: "With it", rate: cause.rateWith, tone: "with" },
            { label: "Without it", rate: cause.rateWithout, tone: "without" },
            { label: "Control", rate: cause.rateControl },
          ]}
        />
        {role && <p className="muted">{role}</p>}
        {cause.unfollowed && <p className="notice">{cause.unfollowed}</p>}
      </li>
      {links.map((link, at) => (
        <li key={at} className="carrier">
          <h3>
            {stepLink(link.writtenAtStep, link.writtenBy)} {CARRIERS[link.carrier]}
          </h3>
          <MarkedQuote quote={link} href={quoteUrl(report, link)} />
          <Rates
            caption={effectOf(links[at + 1])}
            rows={[
              { label: "With it", rate: link.rateWith, tone: "with" },
              { label: "Without it", rate: link.rateWithout, tone: "without" },
            ]}
          />
        </li>
      ))}
      <li className="effect">
        <h3 className="why-clamped">
          {stepLink(report.step, refOf(report))} The model {report.behaviour}
        </h3>
        {report.instead && <p className="muted">Wanted: it {report.instead}</p>}
      </li>
    </ol>
  );
}
