/** A run's input tokens and their cost, by what they were for. */
import { ChevronDown, ChevronRight } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { Api } from "../api/types";
import { count, dollars, number, percent, totalCost } from "../format";
import { PART_NAMES, type PartKind } from "./parts";

type Share = Api["Share"];

const MAX_UNFOLDED_AT_FIRST = 6;

const tokensOf = (shares: Share[]) => shares.reduce((sum, share) => sum + share.tokens, 0);

function costOf(shares: Share[]) {
  const known = shares.flatMap((share) => share.cost ?? []);
  return known.length > 0 ? known.reduce((sum, cost) => sum + cost) : null;
}

type RowProps = { kind: PartKind; shares: Share[]; allTokens: number; children: ReactNode };

function SharesRow({ kind, shares, allTokens, children }: RowProps) {
  const fraction = allTokens ? tokensOf(shares) / allTokens : 0;
  return (
    <tr>
      <td className="wide">{children}</td>
      <td>
        <div className="share-bar">
          <i className={`part-${kind}`} style={{ width: `${100 * fraction}%` }} />
        </div>
      </td>
      <td className="figure">{percent(fraction)}</td>
      <td className="figure">{number(tokensOf(shares))}</td>
      <td className="figure">{dollars(costOf(shares))}</td>
    </tr>
  );
}

function KindRows({ kind, shares, allTokens }: Omit<RowProps, "children">) {
  const named = shares.filter((share) => share.name !== null);
  const [isOpen, setOpen] = useState(named.length <= MAX_UNFOLDED_AT_FIRST);
  return (
    <tbody>
      <SharesRow kind={kind} shares={shares} allTokens={allTokens}>
        {named.length > 0 ? (
          <button type="button" className="link share-kind" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
            {PART_NAMES[kind]} {named.length > 1 && <span className="muted">{number(named.length)}</span>}
            {isOpen ? <ChevronDown /> : <ChevronRight />}
          </button>
        ) : (
          <span className="share-kind">{PART_NAMES[kind]}</span>
        )}
      </SharesRow>
      {isOpen &&
        named.map((share, at) => (
          <SharesRow key={at} kind={kind} shares={[share]} allTokens={allTokens}>
            <div className="share-name" title={share.name ?? ""}>
              <span className="mono">{share.name}</span>{" "}
              {share.calls !== null && (
                <span className="muted">{share.calls ? count(share.calls, "call") : "never called"}</span>
              )}
            </div>
          </SharesRow>
        ))}
    </tbody>
  );
}

const SumRow = ({ name, tokens, cost }: { name: string; tokens?: number | null; cost: string }) => (
  <tr>
    <td className="wide">{name}</td>
    <td />
    <td />
    <td className="figure">{tokens !== undefined && number(tokens)}</td>
    <td className="figure">{cost}</td>
  </tr>
);

export function Breakdown({ report }: { report: Api["Explanation"] }) {
  const byKind = Map.groupBy(report.shares, (share) => share.kind);
  const largestFirst = [...byKind].toSorted(([, a], [, b]) => tokensOf(b) - tokensOf(a));
  return (
    <section className="breakdown" aria-label="Breakdown">
      <h2>
        Where the tokens went <span className="muted">Estimates, summed over all calls</span>
      </h2>
      <table className="list">
        <thead>
          <tr>
            <th className="wide">Part</th>
            <th />
            <th className="figure">Of input</th>
            <th className="figure">Tokens</th>
            <th className="figure">Cost</th>
          </tr>
        </thead>
        {largestFirst.map(([kind, shares]) => (
          <KindRows key={kind} kind={kind} shares={shares} allTokens={report.inputTokens} />
        ))}
        <tfoot>
          <SumRow name="All input" tokens={report.inputTokens} cost={dollars(costOf(report.shares))} />
          <SumRow name="Output" tokens={report.outputTokens} cost={dollars(report.outputCost)} />
          {Boolean(report.otherCost) && <SumRow name="Other calls" cost={dollars(report.otherCost)} />}
          <SumRow name="Total" cost={totalCost(report)} />
        </tfoot>
      </table>
    </section>
  );
}
