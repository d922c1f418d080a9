import { Handle, type Node, type NodeProps, Position } from "@xyflow/react";
import { UnfoldVertical } from "lucide-react";
import { memo } from "react";
import type { Summary } from "../api/types";
import { answerSource, count, tokens } from "../format";
import type { Stop } from "../why/trail";
import type { Placed } from "./layout";
import "./card.css";

type CardData = {
  item: Placed;
  current: boolean;
  inLineage: boolean;
  streaming: boolean;
  openRun: string | null;
  stop?: Stop;
};
export type CardNode = Node<CardData, "card">;

/** Each run counts its own steps, so those of the open run stand out. */
const StepNumber = ({ node, openRun }: { node: Summary; openRun: string | null }) =>
  node.step !== null && (
    <>
      <span
        className={node.run === openRun ? "open-run" : undefined}
        title={`Step ${node.step} of the run ${node.run}`}
      >
        step {node.step}
      </span>
      {" · "}
    </>
  );

type RecordedProps = { node: Summary; streaming: boolean; openRun: string | null; stop?: Stop };

function Recorded({ node, streaming, openRun, stop }: RecordedProps) {
  return (
    <>
      <div className="row">
        <span className={`status ${streaming ? "streaming" : node.state} mono`} title={node.state}>
          {node.id.slice(0, 7)}
          {node.attemptCount > 1 && `@${node.attemptNumber}`}
        </span>
        {node.attemptCount > 1 && node.state === "complete" && (
          <span className="small muted line" title={count(node.attemptCount, "attempt")}>
            of {node.attemptCount}
          </span>
        )}
        {node.state !== "complete" && <span className={`chip state ${node.state}`}>{node.state}</span>}
        {stop && <span className="chip stop">{stop}</span>}
        {node.forkOf && <span className="chip fork">fork</span>}
        {node.replayOf && <span className="chip replay">replay</span>}
        {node.reconstructed && <span className="chip">reconstructed</span>}
        {node.test && <span className="chip tag">test</span>}
        {node.tags[0] && <span className="chip tag">{node.tags[0]}</span>}
      </div>
      <div className="line muted">{node.prompt || "No new input"}</div>
      <div className="line">
        {node.tools.length > 0 && <span className="chip tool">{node.tools.join(", ")}</span>} {node.reply}
      </div>
      <div className="row small muted">
        <span className="line grow">
          <StepNumber node={node} openRun={openRun} />
          {node.model ?? (node.reconstructed && "model unknown")}
          {node.provider === "mock" && !node.model?.startsWith("mock") && " (mock)"}
        </span>
        <span>{answerSource(node) ?? tokens(node)}</span>
      </div>
    </>
  );
}

export const Card = memo(({ data: { item, current, inLineage, streaming, openRun, stop } }: NodeProps<CardNode>) => (
  <>
    <Handle type="target" position={Position.Top} isConnectable={false} />
    <button
      type="button"
      className={`card ${item.kind} ${inLineage ? "lineage" : ""}`}
      aria-current={current}
      data-stop={stop}
      data-node={item.id}
      data-attempt={item.kind === "node" ? item.node.ref : undefined}
    >
      {item.kind === "node" && <Recorded node={item.node} streaming={streaming} openRun={openRun} stop={stop} />}
      {item.kind === "flight" && (
        <>
          <span className="status streaming">streaming</span>
          <div className="line muted">{item.call.prompt}</div>
          <div className="line small muted">{item.call.model}</div>
        </>
      )}
      {item.kind === "fold" && (
        <span className="row">
          <UnfoldVertical /> Show {count(item.hidden.length, "step")}
        </span>
      )}
    </button>
    <Handle type="source" position={Position.Bottom} isConnectable={false} />
  </>
));
