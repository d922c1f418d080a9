import { useState } from "react";
import type { DraftFields } from "../components/drafts";
import { count } from "../format";
import { type Editable, isEdited } from "./edits";

function TextField({ editable, draft }: { editable: Editable; draft: DraftFields }) {
  const { field, label, text, isNew } = editable;
  const edited = isEdited(editable, draft.typed);
  const [open, setOpen] = useState(isNew || edited);
  const rows = Math.min(10, Math.max(2, text.split("\n").length, Math.ceil(text.length / 80)));
  return (
    <details open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary className="line">
        {label} {edited && <span className="chip">edited</span>}{" "}
        {!open && <span className="muted">{(draft.typed[field] ?? text).slice(0, 100)}</span>}
      </summary>
      {open && <textarea aria-label={label} rows={rows} {...draft.field(field, text)} />}
    </details>
  );
}

/** The texts of a request. What the step added is open, and the history before that is folded into one line. */
export function Texts({ editables, draft }: { editables: Editable[]; draft: DraftFields }) {
  const [system, ...spoken] = editables;
  const firstNew = spoken.findIndex((editable) => editable.isNew);
  const earlier = spoken.slice(0, Math.max(0, firstNew));
  const [showEarlier, setShowEarlier] = useState(earlier.some((editable) => isEdited(editable, draft.typed)));
  const fields = (some: Editable[]) =>
    some.map((editable) => <TextField key={editable.field} editable={editable} draft={draft} />);
  return (
    <>
      {system && fields([system])}
      {earlier.length > 0 && (
        <details open={showEarlier} onToggle={(event) => setShowEarlier(event.currentTarget.open)}>
          <summary>{count(earlier.length, "earlier text")}</summary>
          <div className="stack earlier-texts">{showEarlier && fields(earlier)}</div>
        </details>
      )}
      {fields(spoken.slice(earlier.length))}
    </>
  );
}
