import {
  Background,
  Controls,
  type Edge,
  Panel,
  Position,
  ReactFlow,
  useReactFlow,
  useViewportStore,
} from "@xyflow/react";
import { useEffect, useEffectEvent, useMemo, useRef, useState } from "react";
import { useLocation, useSearch } from "wouter";
import { useLive } from "../api/live";
import { compareStepsUrl, refOf, stepUrl } from "../api/refs";
import type { Summary } from "../api/types";
import { Pending } from "../components/States";
import { useKeys } from "../components/useKeys";
import { hasServer } from "../standalone/data";
import { type Trail, trailOf } from "../why/trail";
import type { Report } from "../why/types";
import { Card, type CardNode } from "./Card";
import { ancestry, childrenOf, findFolds, type Placed, place } from "./layout";
import { seenFrom, useOpenRef, useSurroundings } from "./surroundings";

const [WIDTH, HEIGHT, LANE, ROW, MARGIN] = [228, 96, 246, 126, 20];
const NODE_TYPES = { card: Card };
// Given rather than measured, so that only the cards in view are ever rendered.
const HANDLES = [
  { type: "target" as const, position: Position.Top, x: WIDTH / 2, y: 0, width: 1, height: 1 },
  { type: "source" as const, position: Position.Bottom, x: WIDTH / 2, y: HEIGHT - 1, width: 1, height: 1 },
];

function edgeKind(item: Placed) {
  if (item.kind !== "node") return item.kind;
  return item.node.forkOf ? "fork" : item.node.replayOf ? "replay" : "";
}

type Props = { nodes: Summary[]; selected: string; report?: Report };

/** A conversation as seen from the open step: each card shows the attempt that belongs with that step. */
export function Graph({ nodes: standing, selected, report }: Props) {
  const openRef = useOpenRef();
  const around = useSurroundings(openRef);
  const nodes = useMemo(() => seenFrom(around.data, standing), [around.data, standing]);
  const trail = useMemo(() => (report?.causes.length ? trailOf(report, nodes) : undefined), [report, nodes]);
  if (!around.data) return <Pending query={around} />;
  // Known at once when the address has an id, so that quick keys do not wait for the server.
  const named = nodes.find((node) => node.id === openRef.split("@")[0]);
  return <Cards nodes={nodes} selected={named?.id ?? selected} trail={trail} />;
}

function Cards({ nodes, selected, trail }: { nodes: Summary[]; selected: string; trail?: Trail }) {
  const lineage = useMemo(() => ancestry(nodes, selected), [nodes, selected]);
  const [[, navigate], search] = [useLocation(), useSearch()];
  const { inFlight } = useLive();
  const flow = useReactFlow();
  const [width, height] = [useViewportStore((state) => state.width), useViewportStore((state) => state.height)];
  const children = useMemo(() => childrenOf(nodes), [nodes]);
  // Folded once, on opening, so that a growing conversation stays where it is.
  const [folded, setFolded] = useState(() => findFolds(nodes, selected, trail?.stops));
  const folds = useMemo(
    () => folded.filter((fold) => fold.every((id) => id !== selected && children.get(id)?.length === 1)),
    [folded, selected, children],
  );
  if (folds.length < folded.length) setFolded(folds);
  const placed = useMemo(() => place(nodes, inFlight, folds), [nodes, inFlight, folds]);

  const { cards, edges } = useMemo(() => {
    const onPath = new Set(lineage.flatMap((node) => [node.id, `fold-${node.id}`]));
    const items = [...placed.values()];
    const cards = items.map(
      (item): CardNode => ({
        id: item.id,
        type: "card",
        position: { x: item.lane * LANE, y: item.row * ROW },
        width: WIDTH,
        height: HEIGHT,
        measured: { width: WIDTH, height: HEIGHT },
        handles: HANDLES,
        data: {
          item,
          current: item.id === selected,
          inLineage: onPath.has(item.id),
          openRun: lineage.at(-1)?.run ?? null,
          streaming: inFlight.some((call) => call.id === item.id),
          stop: trail?.stops.get(item.id),
        },
      }),
    );
    const isTravelled = (item: Placed) => trail?.travelled.has(item.id.replace(/^fold-/, ""));
    const edges = items
      .filter((item) => placed.has(item.parentId ?? ""))
      .map((item): Edge & { pathOptions: object } => ({
        id: item.id,
        source: item.parentId ?? "",
        target: item.id,
        type: "smoothstep",
        pathOptions: { offset: 8, borderRadius: 10 },
        className: isTravelled(item) ? "travelled" : `${edgeKind(item)} ${onPath.has(item.id) ? "lineage" : ""}`,
      }));
    return { cards, edges };
  }, [placed, lineage, selected, inFlight, trail]);

  // The view moves only when the user selects a node that is out of it, and then no further than needed.
  const opened = useRef(false);
  const reveal = useEffectEvent((id: string) => {
    const item = placed.get(id);
    if (!item) return;
    const stops = [...(trail?.stops.keys() ?? [])].filter((stop) => placed.has(stop)).map((stop) => ({ id: stop }));
    if (!opened.current && stops.length > 1) {
      void flow.fitView({ nodes: stops, maxZoom: 1, padding: `${MARGIN}px` });
      opened.current = true;
      return;
    }
    const lanes = Math.max(...[...placed.values()].map((item) => item.lane));
    const fitting = (width - 2 * MARGIN) / (lanes * LANE + WIDTH);
    const zoom = opened.current ? flow.getZoom() : Math.min(1, Math.max(0.8, fitting));
    const centred = Math.max(MARGIN, (width - (lanes * LANE + WIDTH) * zoom) / 2);
    const from = opened.current ? flow.getViewport() : { x: centred, y: MARGIN };
    const within = (offset: number, start: number, size: number, end: number) =>
      Math.max(Math.min(offset, end - (start + size) * zoom), MARGIN - start * zoom);
    const to = {
      x: within(from.x, item.lane * LANE, WIDTH, width - MARGIN),
      y: within(from.y, item.row * ROW, HEIGHT, height - 3 * MARGIN),
    };
    void flow.setViewport({ ...to, zoom });
    opened.current = true;
  });
  const ready = width > 0 && placed.has(selected);
  useEffect(() => {
    if (ready) reveal(selected);
  }, [ready, selected]);

  const select = (step?: Summary) => step && navigate(stepUrl(refOf(step)) + (search && `?${search}`));
  const here = lineage.at(-1);
  const siblings = children.get(here?.parentId ?? null) ?? [];
  const beside = (step: number) => siblings[siblings.findIndex((node) => node.id === selected) + step];
  const below = children.get(selected) ?? [];
  useKeys({
    k: () => select(lineage.at(-2)),
    j: () => select(below.find((child) => child.run && child.run === here?.run) ?? below[0]),
    h: () => select(beside(-1)),
    l: () => select(beside(1)),
  });

  return (
    <section className="graph" aria-label="Graph">
      <ReactFlow
        nodes={cards}
        edges={edges}
        nodeTypes={NODE_TYPES}
        onNodeClick={(event, { data: { item } }) => {
          if (item.kind === "fold") setFolded(folds.filter((fold) => fold !== item.hidden));
          else if (item.kind === "node" && event.shiftKey && here && hasServer)
            navigate(compareStepsUrl(refOf(here), refOf(item.node)));
          else if (item.kind === "node") select(item.node);
        }}
        nodesDraggable={false}
        nodesConnectable={false}
        nodesFocusable={false}
        edgesFocusable={false}
        elementsSelectable={false}
        selectionKeyCode={null}
        panActivationKeyCode={null}
        zoomOnDoubleClick={false}
        minZoom={0.2}
        maxZoom={1.5}
        panOnScroll
        onlyRenderVisibleElements
      >
        <Background gap={20} />
        <Controls showInteractive={false} />
        <Panel position="bottom-center" className="hints small muted">
          <kbd>j</kbd>
          <kbd>k</kbd>
          <kbd>h</kbd>
          <kbd>l</kbd> move{hasServer && " · shift-click compares"}
        </Panel>
      </ReactFlow>
    </section>
  );
}
