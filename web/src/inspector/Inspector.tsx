import { Archive, Columns2, FastForward, GitFork, Pin } from "lucide-react";
import { Link } from "wouter";
import { fetchCurl, useInspection } from "../api/hooks";
import { compareStepsUrl, refOf, shownRef } from "../api/refs";
import type { Api } from "../api/types";
import { useRefusal } from "../api/user";
import { ArchiveDialog } from "../capsules/ArchiveDialog";
import { RoleButton } from "../components/RoleButton";
import { ServerLink } from "../components/ServerLink";
import { CopyButton, Status } from "../components/States";
import { LongText, PlainText } from "../components/Text";
import { useKeys } from "../components/useKeys";
import { useParam } from "../components/useParam";
import { OffloadedCall } from "../context/Offloading";
import { EditDialog } from "../fork/EditDialog";
import { compareUrl, dollars, duration, tokensInWords } from "../format";
import { GapNotice } from "../gaps/Gaps";
import { lacks, type Mark } from "../gaps/mark";
import { useOpenRef, useSurroundings } from "../graph/surroundings";
import { PinDialog } from "../pins/PinDialog";
import { Files } from "../runs/Files";
import { useFileCount } from "../runs/hooks";
import { hasServer } from "../standalone/data";
import { Details } from "./Details";
import { Messages } from "./Messages";
import { Origin } from "./Origin";

function ContextBar({ sizes, mark }: { sizes: Record<string, number>; mark: Mark | null }) {
  const total = Object.values(sizes).reduce((sum, size) => sum + size, 0);
  if (!total) return null;
  const parts = Object.entries(sizes)
    .map(([name, size], at) => ({ name, at, share: (100 * size) / total }))
    .filter(({ name, share }) => share > 0 || !lacks(mark, name));
  return (
    <section className="context" aria-label="Where the context goes, by characters">
      <div className="meter">
        {parts.map(({ name, at, share }) => (
          <span key={name} className={`series-${at}`} style={{ width: `${share}%` }} />
        ))}
      </div>
      <div className="legend">
        {parts.map(({ name, at, share }) => (
          <span key={name}>
            <i className={`series-${at}`} /> {name} {Math.round(share)}%
          </span>
        ))}
      </div>
    </section>
  );
}

export function Inspector({ seen }: { seen: Api["Inspection"] }) {
  const { node } = seen;
  const [tab, setTab] = useParam("tab");
  const [plain, setPlain] = useParam("plain");
  const [action, setAction] = useParam("action");
  const ref = shownRef(node);
  const openRef = useOpenRef();
  const surroundings = useSurroundings(openRef);
  const around = surroundings.isPlaceholderData ? undefined : surroundings.data;
  // The last step stays on screen while the next is fetched, and a form must not open on it.
  const isFetched = !useInspection(openRef).isPlaceholderData;
  const fileCount = useFileCount(ref);
  const tabs = {
    "": "Conversation",
    ...(fileCount !== null && { files: `Files ${fileCount}` }),
    details: "Details",
    json: "JSON",
  };
  const figures = [
    node.meta.model,
    node.meta.provider,
    node.meta.author && `by ${node.meta.author}`,
    tokensInWords(node.turn),
    node.meta.durationMs !== null && duration(node.meta.durationMs),
    node.meta.cost !== null && dollars(node.meta.cost),
  ];
  const json = () => JSON.stringify(node, null, 2);
  const shortcuts = {
    f: () => setAction("fork"),
    r: () => setAction("replay"),
    p: () => setAction("pin"),
    a: () => setAction("archive"),
  };
  const refusal = useRefusal("member");
  useKeys(hasServer && !refusal ? shortcuts : {});
  return (
    <aside className="inspector" aria-label="Inspector">
      <header>
        <div className="row wrap">
          <h2 className="mono">{node.attempts.length > 1 ? ref : node.id}</h2>
          <Status state={node.turn.state} />
          {node.meta.drifted && (
            <span className="chip fork" title="This answer was recorded for a request with other observations">
              served with drift
            </span>
          )}
          {node.meta.dictated && <span className="chip fork">dictated, not the model's</span>}
          {node.meta.test && (
            <ServerLink className="chip tag" href="/tests" title="A test run made this attempt">
              test: {node.meta.test}
            </ServerLink>
          )}
        </div>
        <Origin node={node} />
        {hasServer && (
          <div className="row wrap actions">
            <RoleButton
              needs="member"
              type="button"
              className="primary"
              title="Fork (f)"
              onClick={() => setAction("fork")}
            >
              <GitFork /> Fork
            </RoleButton>
            <RoleButton needs="member" type="button" title="Replay (r)" onClick={() => setAction("replay")}>
              <FastForward /> Replay
            </RoleButton>
            <RoleButton needs="member" type="button" title="Pin as a test (p)" onClick={() => setAction("pin")}>
              <Pin /> Pin
            </RoleButton>
            <RoleButton
              needs="member"
              type="button"
              title="Archive as a capsule (a)"
              onClick={() => setAction("archive")}
            >
              <Archive /> Archive
            </RoleButton>
            <Link
              className="button"
              aria-label="Compare this node"
              title="Compare this node"
              href={around?.source ? compareStepsUrl(refOf(around.source), ref) : compareUrl(ref, "")}
            >
              <Columns2 /> Compare
            </Link>
          </div>
        )}
        <p className="muted">{figures.filter(Boolean).join(" · ")}</p>
        {node.meta.reconstructed && <GapNotice mark={node.meta.reconstructed} />}
        {node.meta.offloaded && <OffloadedCall mark={node.meta.offloaded} />}
        <ContextBar sizes={seen.context} mark={node.meta.reconstructed} />
        <nav className="tabs" aria-label="Inspector views">
          {Object.entries(tabs).map(([name, label]) => (
            <button key={name} type="button" aria-pressed={tab === name} onClick={() => setTab(name)}>
              {label}
            </button>
          ))}
          {!tab && (
            <label className="row muted">
              <input type="checkbox" checked={Boolean(plain)} onChange={() => setPlain(plain ? "" : "1")} /> Plain text
            </label>
          )}
        </nav>
      </header>
      <div className="scroll" key={`${ref} ${tab}`}>
        {tab === "details" ? (
          <Details seen={seen} around={isFetched ? around : undefined} />
        ) : tab === "files" ? (
          <Files subject={ref} ifNone="This step changed no file." />
        ) : tab === "json" ? (
          <div className="stack">
            <div className="row">
              <CopyButton label="Copy JSON" text={json} />
              {hasServer && <CopyButton label="Copy as curl" text={() => fetchCurl(ref)} />}
            </div>
            <LongText text={json()} />
          </div>
        ) : (
          <PlainText value={Boolean(plain)}>
            <Messages seen={seen} />
          </PlainText>
        )}
      </div>
      {isFetched && hasServer && (
        <>
          {(action === "fork" || action === "replay") && (
            <EditDialog key={shownRef(node)} mode={action} seen={seen} onClose={() => setAction("")} />
          )}
          {action === "pin" && <PinDialog key={shownRef(node)} node={node} onClose={() => setAction("")} />}
          {action === "archive" && <ArchiveDialog key={shownRef(node)} node={node} onClose={() => setAction("")} />}
        </>
      )}
    </aside>
  );
}
