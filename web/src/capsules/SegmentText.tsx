import { ChevronLeft, ChevronRight } from "lucide-react";
import { Notes, Pending } from "../components/States";
import { LongText } from "../components/Text";
import { size } from "../format";
import { useSegment } from "./hooks";
import { placeOf, type Tile } from "./layout";

function Plaintext({ id, tile }: { id: string; tile: Tile }) {
  const query = useSegment(id, tile.id);
  if (!query.data) return <Pending query={query} />;
  const { segmentId, segmentNotes, part, parts, role, ...fields } = query.data;
  const { content, ...others } = fields;
  const rest = typeof content === "string" ? others : fields;
  return (
    <>
      <Notes notes={segmentNotes ?? []} />
      {typeof content === "string" && (content ? <LongText text={content} /> : <p className="muted">No text</p>)}
      {Object.keys(rest).length > 0 && (
        <div className="other-fields">
          <LongText text={JSON.stringify(rest, null, 2)} />
        </div>
      )}
    </>
  );
}

/** `refusal` is why no segment can be read. */
type Props = { id: string; refusal: string | null; tiles: Tile[]; chosen?: Tile; onChoose: (tile: Tile) => void };

export function SegmentText({ id, refusal, tiles, chosen, onChoose }: Props) {
  const step = (to: Tile | undefined, label: string, Icon: typeof ChevronLeft) => (
    <button type="button" aria-label={label} disabled={!to} onClick={() => to && onChoose(to)}>
      <Icon />
    </button>
  );
  return (
    <aside className="inspector" aria-label="Segment">
      {chosen ? (
        <>
          <div className="bar segment-bar">
            <div className="grow">
              <h2>{placeOf(chosen)}</h2>
              <p className="muted line">
                {chosen.role} · {size(chosen.bytes)} · <code>{chosen.id}</code>
              </p>
            </div>
            <div className="row">
              {step(tiles[chosen.at - 1], "Previous segment", ChevronLeft)}
              {step(tiles[chosen.at + 1], "Next segment", ChevronRight)}
            </div>
          </div>
          <div key={chosen.id} className="scroll stack">
            {refusal ? (
              <p className="notice error" role="alert">
                {refusal}
              </p>
            ) : (
              <Plaintext id={id} tile={chosen} />
            )}
          </div>
        </>
      ) : (
        <p className="empty muted">
          {refusal
            ? "Its segments cannot be read without its key."
            : "Choose a segment on the map to read it. No other is decrypted."}
        </p>
      )}
    </aside>
  );
}
