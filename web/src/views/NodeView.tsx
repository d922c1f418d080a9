import { ReactFlowProvider } from "@xyflow/react";
import { useEffect, useMemo, useState } from "react";
import { Link } from "wouter";
import { useInspection, useTree } from "../api/hooks";
import { Pending } from "../components/States";
import { count, tokens, totalCost } from "../format";
import { Graph } from "../graph/Graph";
import { ancestry } from "../graph/layout";
import { Inspector } from "../inspector/Inspector";

export function NodeView({ nodeRef }: { nodeRef: string }) {
  const inspection = useInspection(nodeRef);
  const selected = inspection.data?.node.id ?? "";
  // The tree is asked for through one of its nodes, so moving about in it does not fetch it again.
  const [anchor, setAnchor] = useState("");
  const tree = useTree(anchor, Boolean(anchor));
  const nodes = tree.data?.nodes;
  const lineage = useMemo(() => ancestry(nodes ?? [], selected), [nodes, selected]);
  const elsewhere = selected && (!anchor || (nodes && lineage.length === 0));
  useEffect(() => {
    if (elsewhere) setAnchor(selected);
  }, [elsewhere, selected]);

  if (!inspection.data) return <Pending query={inspection} />;
  return (
    <div className="page">
      <title>{`${tree.data?.title || selected} · ForkMind`}</title>
      <header className="bar">
        <Link href="/" className="crumb">
          Conversations
        </Link>
        <h1 className="grow">{tree.data?.title}</h1>
        {tree.data && (
          <span className="muted">
            {count(tree.data.steps, "step")}
            {tree.data.nodes.length < tree.data.steps && ` (the newest ${tree.data.nodes.length} are drawn)`} ·{" "}
            {tokens(tree.data.totals)} tokens
            {tree.data.totals.cost !== null && ` · ${totalCost(tree.data.totals)}`}
          </span>
        )}
      </header>
      <div className="split">
        {tree.data ? (
          <ReactFlowProvider key={tree.data.id}>
            <Graph nodes={tree.data.nodes} selected={selected} lineage={lineage} />
          </ReactFlowProvider>
        ) : (
          <Pending query={tree} />
        )}
        <Inspector seen={inspection.data} lineage={lineage} nodes={nodes ?? []} />
      </div>
    </div>
  );
}
