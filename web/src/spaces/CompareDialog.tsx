import { ArrowLeftRight, GitMerge } from "lucide-react";
import { useState } from "react";
import { Dialog, Problem } from "../components/Dialog";
import { useDraft } from "../components/drafts";
import { Select, TextArea } from "../components/Fields";
import { RoleButton } from "../components/RoleButton";
import { Pending } from "../components/States";
import { Spans } from "../components/Text";
import { count } from "../format";
import { LISTS, labelOf, PROSE, type Prose, titleOf } from "./fields";
import { type Checkpoint, type SpaceView, useDiff, useMergePreview, useMerging } from "./hooks";
import { holds } from "./layout";
import { MergePreview } from "./MergePreview";
import { Items } from "./Parts";

type Props = { space: SpaceView; from: Checkpoint; onMerged: (id: string) => void; onClose: () => void };

/** The likeliest wish: this against main, or main against a branch that it lacks, or else against its parent. */
function firstPair({ branches, checkpoints }: SpaceView, from: Checkpoint): [string, string] {
  if (branches.main && branches.main !== from.id) return [branches.main, from.id];
  const unmerged = Object.values(branches).find((head) => head && !holds(checkpoints, from.id, head));
  return unmerged ? [from.id, unmerged] : [from.parents[0] ?? from.id, from.id];
}

/** A side that was taken settles a conflict even if it is empty. A box that was left blank does not. */
type Settlement = { text: string; isTaken: boolean };
const settles = (settlement?: Settlement) => Boolean(settlement?.isTaken || settlement?.text.trim());

export function CompareDialog({ space, from, onMerged, onClose }: Props) {
  const [suggested] = useState(() => firstPair(space, from));
  const [[a, b], setPair, clearPair] = useDraft(`compare/${from.id}`, suggested);
  const [settled, setSettled, clearSettled] = useDraft<Partial<Record<Prose, Settlement>>>(`merge/${a}/${b}`, {});
  const preview = useMergePreview(a, b);
  const query = useDiff(a, b);
  const merging = useMerging();
  const diff = query.isPlaceholderData ? undefined : query.data;
  const find = (id: string | null) => space.checkpoints.find((checkpoint) => checkpoint.id === id);
  const [ours, theirs, ancestor] = [find(a), find(b), find(diff?.commonAncestor ?? null)];
  const head = ours && space.branches[ours.branch];
  const held = holds(space.checkpoints, a, b);
  const conflicts = held ? [] : PROSE.filter((field) => diff?.conflicts.includes(field));
  const open = conflicts.filter((field) => !settles(settled[field]));
  const prose = Object.fromEntries(conflicts.map((field) => [field, settled[field]?.text.trim()]));
  const removedCount = LISTS.flatMap((field) => diff?.[field].removedByMerge ?? []).length;
  const previewed = preview.data && !preview.isPlaceholderData;
  const ready = diff && previewed && !held && head === a && open.length === 0 && !merging.isPending;

  function choose(pair: [string, string]) {
    setPair(pair);
    merging.reset();
  }
  function merge() {
    const onSuccess = ({ id }: Checkpoint) => {
      clearSettled();
      clearPair();
      onMerged(id);
      onClose();
    };
    if (ready) merging.mutate({ a, b, ...prose }, { onSuccess });
  }
  const choices = [...space.checkpoints].reverse().map((checkpoint) => (
    <option key={checkpoint.id} value={checkpoint.id}>
      {checkpoint.branch}: {titleOf(checkpoint).slice(0, 60)} ({checkpoint.id})
    </option>
  ));
  function settle(field: Prose, settlement: Settlement) {
    setPair([a, b]); // The dialog opens on this pair again, wherever the heads go.
    setSettled({ ...settled, [field]: settlement });
  }
  const take = (field: Prose, side?: Checkpoint) => settle(field, { text: side?.[field] ?? "", isTaken: true });

  return (
    <Dialog title="Compare in" subject={space.name} onSubmit={merge} onClose={onClose}>
      <div className="scroll stack checkpoint-diff">
        <div className="pickers">
          <Select label="Checkpoint A" value={a} onChange={(event) => choose([event.target.value, b])}>
            {choices}
          </Select>
          <button type="button" aria-label="Swap A and B" onClick={() => choose([b, a])}>
            <ArrowLeftRight />
          </button>
          <Select label="Checkpoint B" value={b} onChange={(event) => choose([a, event.target.value])}>
            {choices}
          </Select>
        </div>
        {!diff || query.error ? (
          <Pending query={query} />
        ) : (
          <>
            <p className="muted">
              Common ancestor: {ancestor && titleOf(ancestor)}{" "}
              <span className="mono">{diff.commonAncestor ?? "none"}</span>
            </p>
            {PROSE.filter((field) => diff[field].some((span) => span.text)).map((field) => (
              <section key={field} className="pair" aria-label={labelOf(field)}>
                <h3>
                  {labelOf(field)}{" "}
                  {conflicts.includes(field) && (
                    <span className={`chip ${open.includes(field) ? "incomplete" : "good"}`}>
                      {open.includes(field) ? "conflict" : "settled"}
                    </span>
                  )}
                </h3>
                <Spans spans={diff[field]} without="added" />
                <Spans spans={diff[field]} without="removed" />
                {conflicts.includes(field) && (
                  <footer className="settling">
                    <TextArea
                      label={`Merged ${field}`}
                      rows={1}
                      placeholder="Both changed it. Take one side, or write your own."
                      value={settled[field]?.text ?? ""}
                      onChange={(event) => settle(field, { text: event.target.value, isTaken: false })}
                    />
                    <button type="button" onClick={() => take(field, ours)}>
                      Take A
                    </button>
                    <button type="button" onClick={() => take(field, theirs)}>
                      Take B
                    </button>
                  </footer>
                )}
              </section>
            ))}
            <table className="list-diff">
              <thead>
                <tr>
                  <td />
                  <th>Only in A</th>
                  <th>Shared</th>
                  <th>Only in B</th>
                </tr>
              </thead>
              <tbody>
                {LISTS.filter((field) => Object.values(diff[field]).some((items) => items.length)).map((field) => (
                  <tr key={field}>
                    <th>{labelOf(field)}</th>
                    {(["onlyA", "shared", "onlyB"] as const).map((side) => (
                      <td key={side} className={side}>
                        <Items items={diff[field][side]} />
                      </td>
                    ))}
                  </tr>
                ))}
              </tbody>
            </table>
            {!held && <MergePreview query={preview} diff={diff} settled={prose} unsettled={open} />}
          </>
        )}
      </div>
      <footer className="bar wrap">
        {merging.error && head === a ? (
          <Problem>{merging.error.message}</Problem>
        ) : (
          <span className="grow muted" role="status">
            {held
              ? "A already holds B, so there is nothing to merge."
              : head !== a
                ? `A merge lands on the head of A's branch, and ${ours?.branch} has moved on.`
                : open.length
                  ? `Settle the ${open.join(" and the ")} to merge.`
                  : `The merged result is shown above. It removes ${count(removedCount, "item")}.`}
          </span>
        )}
        {!held && head && head !== a && head !== b && (
          <button type="button" onClick={() => choose([head, b])}>
            Use its head as A
          </button>
        )}
        <RoleButton needs="member" type="submit" className="primary" disabled={!ready}>
          <GitMerge /> Merge into {ours?.branch}
        </RoleButton>
      </footer>
    </Dialog>
  );
}
