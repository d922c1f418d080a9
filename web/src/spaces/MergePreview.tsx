import type { Api } from "../api/types";
import { Pending } from "../components/States";
import { LISTS, labelOf, PROSE, type Prose } from "./fields";
import type { useMergePreview } from "./hooks";
import { Items } from "./Parts";
import "./checkpoints.css";

type Props = {
  query: ReturnType<typeof useMergePreview>;
  diff: Api["CheckpointDiff"];
  settled: Partial<Record<Prose, string>>;
  unsettled: Prose[];
};

/** The checkpoint that a merge would save, and the items that it would remove. */
export function MergePreview({ query, diff, settled, unsettled }: Props) {
  if (!query.data || query.isPlaceholderData) return <Pending query={query} />;
  const merged = { ...query.data, ...settled };
  const removals = LISTS.flatMap((field) =>
    (diff[field].removedByMerge ?? []).map((item) => {
      const remover = diff[field].onlyA.includes(item) ? "B" : "A";
      return `${item} (${labelOf(field)}, removed by ${remover})`;
    }),
  );
  return (
    <div className="merge-preview">
      <section className="stack" aria-label="Merged result">
        <h3>Merged result</h3>
        {PROSE.filter((field) => merged[field] || unsettled.includes(field)).map((field) => (
          <div key={field}>
            <h4 className="muted">{labelOf(field)}</h4>
            {unsettled.includes(field) ? (
              <p className="muted">Not settled yet.</p>
            ) : (
              <p className="spans">{merged[field]}</p>
            )}
          </div>
        ))}
        {LISTS.filter((field) => merged[field]?.length).map((field) => (
          <div key={field}>
            <h4 className="muted">{labelOf(field)}</h4>
            <Items items={merged[field] ?? []} />
          </div>
        ))}
      </section>
      <section className="stack" aria-label="Removed by the merge">
        <h3>Removed by the merge</h3>
        {removals.length ? <Items items={removals} /> : <p className="muted">No item.</p>}
      </section>
    </div>
  );
}
