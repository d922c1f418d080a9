import { CopyButton } from "../components/States";
import type { Capsule } from "./hooks";

export const titleOf = (capsule: Capsule) => capsule.title ?? `Capsule ${capsule.id}`;

/** In order, without the root, which holds no item. */
export const segmentsOf = ({ dag }: Capsule) => dag.segments.filter((segment) => segment.id !== dag.root);

/** The line that `context save` prints. */
export const handleOf = ({ id, title }: Capsule) =>
  `[capsule ${id} · ${JSON.stringify(title)} · restore via forkmind_context_restore]`;

export const Handle = ({ children }: { children: string }) => (
  <div className="command handle">
    <code className="grow">{children}</code>
    <CopyButton label="Copy handle" text={() => children} />
  </div>
);

export const Marks = ({ capsule: { state, digest } }: { capsule: Capsule }) => (
  <>
    {state !== "damaged" && digest === null && (
      <span className="chip" title="It has no digest, and its title is encrypted">
        private
      </span>
    )}
    {state === "locked" && <span className="chip incomplete">locked</span>}
    {state === "damaged" && <span className="chip error">damaged</span>}
  </>
);
