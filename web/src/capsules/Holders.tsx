import { useState } from "react";
import { Link } from "wouter";
import type { Api } from "../api/types";
import { Notes } from "../components/States";
import { capsuleUrl, count, nodeUrl, number, runUrl } from "../format";

const SHOWN = 12;
const KINDS = {
  node: { label: "Node", url: nodeUrl },
  run: { label: "Run's command", url: runUrl },
  session: { label: "Chat session", url: undefined },
  checkpoint: { label: "Checkpoint", url: undefined },
  file: { label: "File", url: undefined },
  capsule: { label: "Capsule", url: capsuleUrl },
};

function Holder({ kind, name, items }: Api["Holder"]) {
  const { label, url } = KINDS[kind];
  return (
    <li>
      <span className="muted">{label}</span>
      <span className="mono">{url ? <Link href={url(name)}>{name}</Link> : name}</span>
      <span className="muted">{items ? `text from ${count(items, "item")}` : "a source"}</span>
    </li>
  );
}

/** The places that hold a capsule's text. Each kind is cut short apart, so that many nodes do not hide one file. */
export function HolderList({ holders }: { holders: Api["Holder"][] }) {
  const [all, setAll] = useState(false);
  const shown = Object.keys(KINDS).flatMap((kind) =>
    holders.filter((holder) => holder.kind === kind).slice(0, all ? undefined : SHOWN),
  );
  return (
    <>
      <ul className="holders" aria-label="What holds its text">
        {shown.map((holder) => (
          <Holder key={`${holder.kind} ${holder.name}`} {...holder} />
        ))}
      </ul>
      {shown.length < holders.length && (
        <button type="button" className="link" onClick={() => setAll(true)}>
          {number(holders.length - shown.length)} more
        </button>
      )}
    </>
  );
}

/** What forgetting would leave. */
export const Holders = ({ holders, unnamed, unchecked }: Api["Holders"]) => (
  <>
    {holders.length > 0 && (
      <>
        <p className="notice">Forgetting leaves its text in {count(holders.length, "other place")}.</p>
        <HolderList holders={holders} />
      </>
    )}
    <Notes notes={unchecked} />
    {unnamed ? <p>Its system prompt, or a text as short as a word, is in {count(unnamed, "further place")}.</p> : null}
    {holders.length + unchecked.length === 0 && !unnamed && (
      <p className="notice good">Nothing else in this project's store holds its text.</p>
    )}
    <p className="muted">Exports, bundles, backups and pytest recordings are not searched.</p>
  </>
);
