import { ShieldCheck, Trash2 } from "lucide-react";
import { useMemo, useRef, useState } from "react";
import { Link } from "wouter";
import { RoleButton } from "../components/RoleButton";
import { Empty, Pending } from "../components/States";
import { useParam } from "../components/useParam";
import { nodeUrl, number, size, time } from "../format";
import { ForgetDialog } from "./ForgetDialog";
import { HolderList } from "./Holders";
import { type Capsule, useCapsule, useForgetting, useSources, useVerification } from "./hooks";
import { type Tile, tilesOf } from "./layout";
import { Handle, handleOf, Marks, segmentsOf, titleOf } from "./Parts";
import { SegmentMap } from "./SegmentMap";
import { SegmentText } from "./SegmentText";
import { Verification } from "./Verification";
import "./capsules.css";

const SHOWN_SOURCES = 12;

function Sources({ capsuleId }: { capsuleId: string }) {
  const { data: refs = [] } = useSources(capsuleId);
  const [all, setAll] = useState(false);
  const shown = all ? refs : refs.slice(-SHOWN_SOURCES);
  return (
    <div className="row wrap sources">
      {shown.length < refs.length && (
        <button type="button" className="link" onClick={() => setAll(true)}>
          {number(refs.length - shown.length)} earlier
        </button>
      )}
      {shown.map((ref, at) => (
        <Link key={at} className="mono" href={nodeUrl(ref)}>
          {ref}
        </Link>
      ))}
    </div>
  );
}

const Facts = ({ capsule }: { capsule: Capsule }) => (
  <dl>
    <dt>Digest</dt>
    <dd>{capsule.digest ?? <span className="muted">None</span>}</dd>
    <dt>Saved</dt>
    <dd>{time(capsule.createdAt)}</dd>
    <dt>Size</dt>
    <dd>{size(capsule.bytes)}</dd>
    {capsule.aliases.length > 0 && (
      <>
        <dt>Former ids</dt>
        <dd className="mono">{capsule.aliases.join(", ")}</dd>
      </>
    )}
    {capsule.sourceNodeIds.length > 0 && (
      <>
        <dt>Source nodes</dt>
        <dd>
          <Sources key={capsule.id} capsuleId={capsule.id} />
        </dd>
      </>
    )}
  </dl>
);

function Opened({ capsule, onForget }: { capsule: Capsule; onForget: () => void }) {
  const verification = useVerification(capsule.id);
  const [segmentId, setSegmentId] = useParam("segment");
  const tiles = useMemo(() => tilesOf(segmentsOf(capsule)), [capsule]);
  const chosen = tiles.find((tile) => tile.id === segmentId);
  const pane = useRef<HTMLDivElement>(null);
  const verify = () => verification.refetch().then(() => pane.current?.scrollTo(0, 0));
  const isLocked = capsule.state === "locked";
  const choice = { tiles, chosen, onChoose: (tile: Tile) => setSegmentId(tile.id) };
  return (
    <div className="page">
      <title>{`${titleOf(capsule)} · ForkMind`}</title>
      <header className="bar">
        <Link href="/capsules" className="crumb">
          Capsules
        </Link>
        <h1>{titleOf(capsule)}</h1>
        <div className="row marks">
          <Marks capsule={capsule} />
        </div>
        {!isLocked && (
          <button
            type="button"
            aria-disabled={verification.isFetching}
            onClick={() => verification.isFetching || verify()}
          >
            <ShieldCheck /> {verification.isFetching ? "Verifying…" : "Verify"}
          </button>
        )}
        <RoleButton needs="admin" type="button" onClick={onForget}>
          <Trash2 /> Forget
        </RoleButton>
      </header>
      <div className={tiles.length > 0 ? "split" : "page"}>
        <div ref={pane} className="scroll stack capsule">
          {[...new Set([verification.data ? null : capsule.problem, verification.error?.message])].map(
            (problem) =>
              problem && (
                <p key={problem} className="notice error" role="alert">
                  {problem}
                </p>
              ),
          )}
          {verification.data && <Verification {...verification.data} />}
          {capsule.title !== null && <Handle>{handleOf(capsule)}</Handle>}
          {capsule.state !== "damaged" && <Facts capsule={capsule} />}
          {tiles.length > 0 && <SegmentMap {...choice} />}
        </div>
        {tiles.length > 0 && (
          <SegmentText id={capsule.id} refusal={isLocked ? (capsule.problem ?? null) : null} {...choice} />
        )}
      </div>
    </div>
  );
}

export function CapsuleView({ id }: { id: string }) {
  const { query, capsule } = useCapsule(id);
  // Kept here, because the capsule leaves the list before its notes have been read.
  const forgetting = useForgetting();
  const [toForget, setToForget] = useState<string>();
  const back = <Link href="/capsules">See all capsules</Link>;
  if (forgetting.data) {
    return (
      <div className="scroll">
        <Empty title={`Capsule ${forgetting.data.id} is forgotten`}>
          <p>Its key is destroyed, and its ciphertext is removed from every place in reach.</p>
          {forgetting.data.notes.length > 0 && (
            <div className="notice remains">
              {forgetting.data.notes.map((note) => (
                <p key={note}>{note}</p>
              ))}
            </div>
          )}
          <HolderList holders={forgetting.data.holders ?? []} />
          {back}
        </Empty>
      </div>
    );
  }
  function ask(about: Capsule) {
    forgetting.reset();
    setToForget(about.id);
  }
  return (
    <>
      {capsule ? (
        <Opened capsule={capsule} onForget={() => ask(capsule)} />
      ) : query.data ? (
        <Empty title={`This project has no capsule ${id}`}>
          <p>It may have been forgotten. If only a replica has it, Sync brings it back.</p>
          {back}
        </Empty>
      ) : (
        <Pending query={query} />
      )}
      {toForget && <ForgetDialog id={toForget} forgetting={forgetting} onClose={() => setToForget(undefined)} />}
    </>
  );
}
