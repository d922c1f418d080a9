import { useState } from "react";
import { Dialog, Problem } from "../components/Dialog";
import { Input } from "../components/Fields";
import { Holders } from "./Holders";
import { type useForgetting, useHolders } from "./hooks";

type Props = { id: string; forgetting: ReturnType<typeof useForgetting>; onClose: () => void };

export function ForgetDialog({ id, forgetting, onClose }: Props) {
  const holders = useHolders(id);
  // No draft: a confirmation is typed anew each time.
  const [typed, setTyped] = useState("");
  const confirm = typed.trim();
  return (
    <Dialog
      small
      title="Forget"
      subject={id}
      focus="confirm"
      onSubmit={() => forgetting.mutate({ id, confirm })}
      onClose={onClose}
    >
      <div className="scroll stack">
        <p>
          This destroys the capsule's key, and <strong>cannot be undone</strong>. No replica or backup of the project
          brings it back, and it cannot be saved or imported here again.
        </p>
        {holders.data && <Holders {...holders.data} />}
        {holders.error && (
          <p className="notice">ForkMind cannot tell what else holds its text. {holders.error.message}</p>
        )}
        {holders.isPending && (
          <p className="muted" role="status">
            Looking for what else holds its text…
          </p>
        )}
        <Input
          label="Type its id to confirm"
          name="confirm"
          className="mono"
          spellCheck={false}
          value={typed}
          onChange={(event) => setTyped(event.target.value)}
        />
      </div>
      <footer className="bar">
        <Problem>{forgetting.error?.message}</Problem>
        <button type="button" onClick={onClose}>
          Cancel
        </button>
        <button type="submit" className="primary danger" disabled={confirm !== id || forgetting.isPending}>
          Forget
        </button>
      </footer>
    </Dialog>
  );
}
