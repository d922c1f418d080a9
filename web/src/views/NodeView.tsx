import { ReactFlowProvider } from "@xyflow/react";
import { useEffect, useMemo, useState } from "react";
import { Link } from "wouter";
import { useInspection, useTree } from "../api/hooks";
import { shownRef } from "../api/refs";
import type { Api } from "../api/types";
import { Pending } from "../components/States";
import { count, isCostKnown, tokensInWords, totalCost } from "../format";
import { Graph } from "../graph/Graph";
import { Inspector } from "../inspector/Inspector";
import { HitBar } from "../search/HitBar";
import { useHits, useSought } from "../search/hooks";
import { SoughtText } from "../search/sought";
import { hasServer } from "../standalone/data";
import { useWhyAddress } from "../why/address";
import { useReport } from "../why/hooks";
import { BlamedText, quotesOf } from "../why/marking";
import { WhyPanel } from "../why/WhyPanel";

function ProbeTotals({ totals }: { totals: Api["Totals"] }) {
  if (totals.attempts === 0) return null;
  return (
    <span className="chip" title="Blame and bisect sent these. The conversation's totals leave them out.">
      and {count(totals.attempts, "probe")} · {tokensInWords(totals)}
      {isCostKnown(totals) && ` · ${totalCost(totals)}`}
    </span>
  );
}

export function NodeView({ nodeRef }: { nodeRef: string }) {
  const inspection = useInspection(nodeRef);
  // The tree is asked for through one of its nodes, so moving about in it does not fetch it again.
  const [anchor, setAnchor] = useState("");
  const tree = useTree(anchor, Boolean(anchor));
  const nodes = tree.data?.nodes;
  const selected = inspection.data?.node.id ?? "";
  const needsAnchor = !anchor || tree.isError; // The anchor may have been removed.
  const elsewhere = selected && (needsAnchor || (nodes && !nodes.some((node) => node.id === selected)));
  useEffect(() => {
    if (elsewhere) setAnchor(selected);
  }, [elsewhere, selected]);
  const hits = useHits(tree.data?.id);
  const inspectedRef = inspection.data ? shownRef(inspection.data.node) : "";
  const sought = useSought(hits.data?.find((hit) => hit.ref === inspectedRef));
  const why = useWhyAddress();
  const report = useReport(why.reportId).data;
  const blamed = useMemo(
    () => report && { report, focused: quotesOf(report)[why.quoteIndex] },
    [report, why.quoteIndex],
  );

  if (!inspection.data) return <Pending query={inspection} />;
  return (
    <div className="page">
      <title>{`${tree.data?.title || selected} · ForkMind`}</title>
      <header className="bar">
        {hasServer && (
          <Link href="/" className="crumb">
            Conversations
          </Link>
        )}
        <h1 className="grow">{tree.data?.title || tree.data?.id}</h1>
        {tree.data && (
          <span className="muted">
            {count(tree.data.steps, "step")}
            {tree.data.nodes.length < tree.data.steps && ` (the newest ${tree.data.nodes.length} are drawn)`} ·{" "}
            {tokensInWords(tree.data.totals)}
            {isCostKnown(tree.data.totals) && ` · ${totalCost(tree.data.totals)}`}
          </span>
        )}
        {tree.data && <ProbeTotals totals={tree.data.probeTotals} />}
      </header>
      <HitBar query={hits} openRef={nodeRef.includes("@") ? nodeRef : inspectedRef} />
      <div className={why.isOpen ? "split asking-why" : "split"}>
        {tree.data ? (
          <ReactFlowProvider key={`${tree.data.id} ${why.isOpen} ${report?.id}`}>
            <Graph nodes={tree.data.nodes} selected={selected} report={report} />
          </ReactFlowProvider>
        ) : (
          <Pending query={tree} />
        )}
        {why.isOpen && <WhyPanel seen={inspection.data} />}
        <SoughtText value={sought}>
          <BlamedText value={blamed}>
            <Inspector seen={inspection.data} />
          </BlamedText>
        </SoughtText>
      </div>
    </div>
  );
}
