import type { Api } from "../api/types";
import { LongText } from "../components/Text";
import { size } from "../format";

/** Recorded bytes, as text if they are text. `ifCut` says where the rest is. */
export function Excerpt({ excerpt, ifCut }: { excerpt: Api["Excerpt"]; ifCut: string }) {
  if (excerpt.text === null) return <p className="muted">Binary, {size(excerpt.sizeBytes)}.</p>;
  if (!excerpt.text) return <p className="muted">Empty.</p>;
  return (
    <div className="excerpt">
      <LongText text={excerpt.text} />
      {excerpt.cut && (
        <p className="muted">
          This is the start of {size(excerpt.sizeBytes)}. {ifCut}
        </p>
      )}
    </div>
  );
}
