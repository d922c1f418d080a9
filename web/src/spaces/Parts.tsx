import { Link } from "wouter";
import { count, nodeUrl, time } from "../format";
import { LISTS, labelOf } from "./fields";
import { type Checkpoint, type Session, useSources } from "./hooks";

const SOURCES_SHOWN = 12;

export const MODES: Record<Session["mode"], string> = {
  FRESH: "No checkpoint, and this session's own turns.",
  HEAD: "The latest state of its branch, and this session's turns since it last saved.",
  MOUNTED: "Only the mounted checkpoint, and the turns since mounting.",
  FORKED: "The checkpoint that it was forked from, and its own turns.",
};

export const Mode = ({ mode }: { mode: Session["mode"] }) => <span className={`chip mode-${mode}`}>{mode}</span>;

export const Items = ({ items }: { items: string[] }) => (
  <ul className="items">
    {items.map((item, at) => (
      <li key={at}>{item}</li>
    ))}
  </ul>
);

function Sources({ checkpoint }: { checkpoint: string }) {
  const { data: refs = [] } = useSources(checkpoint);
  return refs.slice(-SOURCES_SHOWN).map((ref, at) => (
    <Link key={at} className="mono" href={nodeUrl(ref)}>
      {ref}
    </Link>
  ));
}

export const Contents = ({ checkpoint }: { checkpoint: Checkpoint }) => (
  <>
    {(["objective", "summary", ...LISTS] as const).map((field) => {
      const value = checkpoint[field];
      if (!value?.length) return null;
      return (
        <div key={field}>
          <h3 className="muted">{labelOf(field)}</h3>
          {typeof value === "string" ? <p className="spans">{value}</p> : <Items items={value} />}
        </div>
      );
    })}
    <p className="row wrap muted small">
      {checkpoint.parents.length > 1 ? `Merged from ${checkpoint.parents.join(" and ")}` : "Saved"} by{" "}
      {checkpoint.author}
      {checkpoint.session && ` in ${checkpoint.session}`}, {time(checkpoint.createdAt)}
      {checkpoint.nodes.length > 0 && `, from ${count(checkpoint.nodes.length, "call")}:`}
      <Sources key={checkpoint.id} checkpoint={checkpoint.id} />
    </p>
  </>
);
