/** A blame's report. */

import { Link } from "wouter";
import { refOf } from "../api/refs";
import type { Api } from "../api/types";
import { Notes } from "../components/States";
import { count, isCostKnown, number, totalCost } from "../format";
import { hasServer } from "../standalone/data";
import { ASK, whyUrl } from "./address";
import { Chain } from "./Chain";
import { askAgain } from "./form";
import { PinReport } from "./PinReport";
import { QuoteList } from "./Quotes";
import { Rates } from "./Rates";
import type { Report } from "./types";
import { verdictOf } from "./words";

const FIX_NAMES = { hint: "hint", system: "other system prompt", tools: "other set of tools" };
const FIX_VERDICTS: Record<Api["TriedFix"]["verdict"], string> = {
  works: "works",
  helps: "helps, but is not enough",
  fails: "does not help",
  inconclusive: "was not tried often enough to tell",
};

const Fix = ({ fix, report }: { fix: Api["TriedFix"]; report: Report }) => (
  <section className="why-fields">
    <h3>
      The {FIX_NAMES[fix.kind]} {FIX_VERDICTS[fix.verdict]}
    </h3>
    {fix.kind === "hint" && <p className="why-quote">{report.options.tryHint}</p>}
    <Rates
      caption="How often it happens"
      rows={[
        { label: "As it was", rate: report.baseline, tone: "with" },
        { label: "With the fix", rate: fix.rate, tone: fix.verdict === "works" ? "without" : "with" },
      ]}
    />
  </section>
);

function spending(report: Report) {
  const cost = { cost: report.cost ?? null, unpriced: report.unpriced ?? 0 };
  const parts = [count(report.spans, "span"), count(report.calls, "call")];
  if (report.reused) parts.push(`${number(report.reused)} reused`);
  if (report.failed) parts.push(`${number(report.failed)} failed`);
  if (isCostKnown(cost)) parts.push(totalCost(cost));
  return parts.join(" · ");
}

export function Findings({ report }: { report: Report }) {
  const { title, tone, advice } = verdictOf(report);
  const { causes, suspects = [], prerequisites = [], fixes = [], baseline } = report;
  return (
    <div className="why-body">
      <div className="scroll stack">
        <div className={`why-verdict ${tone}`} role="status">
          <h3>{title}</h3>
          <p>{report.reason}</p>
        </div>
        {causes.map((cause, at) => (
          <Chain key={at} report={report} cause={cause} />
        ))}
        {causes.length === 0 && baseline && baseline.samples > 0 && (
          <Rates
            caption={`How often the model ${report.behaviour}`}
            rows={[{ label: "Nothing left out", rate: baseline, tone: "with" }]}
          />
        )}
        {causes.length > 0 && (
          <p className="muted small">The control leaves out as much other text. The ranges are 95% intervals.</p>
        )}
        {advice && <p>{advice}</p>}
        {suspects.length > 0 && (
          <section className="why-fields" aria-label="Suspects">
            <h3>Suspected, not blamed</h3>
            <QuoteList quotes={suspects} />
          </section>
        )}
        {fixes.map((fix) => (
          <Fix key={fix.kind} fix={fix} report={report} />
        ))}
        {prerequisites.length > 0 && (
          <details>
            <summary>{count(prerequisites.length, "text")} that the task needs, not to blame</summary>
            <QuoteList quotes={prerequisites} />
          </details>
        )}
        <Notes notes={report.notes ?? []} />
      </div>
      <footer>
        <div className="row">
          <span className="grow muted small">{spending(report)}</span>
          {hasServer && (
            <Link href={whyUrl(refOf(report), ASK)} onClick={() => askAgain(refOf(report), report.options)}>
              {report.verdict === "inconclusive" ? "Go on" : "Ask again"}
            </Link>
          )}
        </div>
        {hasServer && <PinReport report={report} />}
      </footer>
    </div>
  );
}
