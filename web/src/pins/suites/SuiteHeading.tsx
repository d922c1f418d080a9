/** What the list of tests says of a suite: how it last did, its charts, and the way to its page. */
import { Table2 } from "lucide-react";
import { Link } from "wouter";
import { number, time } from "../../format";
import { suiteTitle, suiteUrl } from "./address";
import { VariantStatus } from "./Figures";
import { History } from "./History";
import type { PastResult } from "./hooks";
import "./suites.css";

export function SuiteHeading({ suite, size, results }: { suite: string; size: number; results: PastResult[] }) {
  const last = results.at(-1);
  return (
    <div className="suite-heading">
      <div className="suite-block row wrap">
        <h2 className="grow">
          {suiteTitle(suite)} <span className="muted">{number(size)}</span>
        </h2>
        <Link className="button" href={suiteUrl(suite)}>
          <Table2 /> {last ? "Open the table" : "Run on variants"}
        </Link>
      </div>
      {last && (
        <>
          <p className="suite-block row wrap last-run">
            <span className="muted">
              Last table, {time(last.startedAt)}
              {last.partial && ", partial"}
            </span>
            {last.variants.map((variant) => (
              <span key={variant.name}>
                <strong>{variant.name}</strong> <VariantStatus variant={variant} />
              </span>
            ))}
          </p>
          <History results={results} />
        </>
      )}
    </div>
  );
}
