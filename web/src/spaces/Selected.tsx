import { Anchor, GitCompareArrows, GitFork } from "lucide-react";
import { useState } from "react";
import { RoleButton } from "../components/RoleButton";
import { CompareDialog } from "./CompareDialog";
import { ForkDialog, MountDialog } from "./Dialogs";
import { titleOf } from "./fields";
import { type Checkpoint, type Session, type SpaceView, useMounting } from "./hooks";
import { Contents } from "./Parts";

type Props = { space: SpaceView; checkpoint: Checkpoint; session?: Session; onSelect: (id: string) => void };

/** A checkpoint, and what can be done with it. Without a `session`, Mount asks for one. */
export function Selected({ space, checkpoint, session, onSelect }: Props) {
  const [dialog, setDialog] = useState<"fork" | "mount" | "compare">();
  const mounting = useMounting();
  const mounted = session?.mode === "MOUNTED" && session.checkpoint === checkpoint.id;
  const close = () => setDialog(undefined);
  const mount = () =>
    session
      ? mounting.mutate({ session: session.id, checkpoint: mounted ? undefined : checkpoint.id })
      : setDialog("mount");
  return (
    <>
      <section className="checkpoint stack" aria-label="Selected checkpoint">
        <h2>{titleOf(checkpoint)}</h2>
        <div className="row wrap">
          <RoleButton
            needs="member"
            type="button"
            disabled={mounting.isPending || !space.sessions.length}
            onClick={mount}
          >
            <Anchor /> {mounted ? "Unmount" : "Mount"}
          </RoleButton>
          <RoleButton needs="member" type="button" onClick={() => setDialog("fork")}>
            <GitFork /> Fork
          </RoleButton>
          <button type="button" disabled={space.checkpoints.length < 2} onClick={() => setDialog("compare")}>
            <GitCompareArrows /> Compare and merge
          </button>
        </div>
        {mounting.error && (
          <p className="notice error" role="alert">
            {mounting.error.message}
          </p>
        )}
        <Contents checkpoint={checkpoint} />
      </section>
      {dialog === "fork" && <ForkDialog checkpoint={checkpoint.id} onClose={close} />}
      {dialog === "mount" && <MountDialog checkpoint={checkpoint.id} sessions={space.sessions} onClose={close} />}
      {dialog === "compare" && <CompareDialog space={space} from={checkpoint} onMerged={onSelect} onClose={close} />}
    </>
  );
}
