import { RefreshCw } from "lucide-react";
import type { Api } from "../api/types";
import { RoleButton } from "../components/RoleButton";
import { Notes, Status } from "../components/States";
import { count, number } from "../format";
import { useSync } from "./hooks";

function Health({ reachable, capsules, missing }: Api["Replica"]) {
  if (!reachable) return <Status state="error" label="offline" />;
  if (missing) return <Status state="incomplete" label={`lacks ${number(missing)} of ${number(capsules + missing)}`} />;
  return <Status state="complete" label={`holds ${count(capsules, "capsule")}`} />;
}

export function Replicas({ replicas }: { replicas: Api["Replica"][] }) {
  const sync = useSync();
  const done = sync.data;
  return (
    <section className="replicas stack" aria-label="Replicas">
      <div className="row">
        <h2>Replicas</h2>
        <span className="muted grow">
          {replicas.length > 0 ? (
            "Sync reads every copy, and repairs those that are missing or damaged."
          ) : (
            <>
              None. Keep an encrypted copy on another disk with <code>forkmind context replicas add FOLDER</code>
            </>
          )}
        </span>
        {replicas.length > 0 && (
          <RoleButton
            needs="admin"
            type="button"
            aria-disabled={sync.isPending}
            onClick={() => sync.isPending || sync.mutate()}
          >
            <RefreshCw /> {sync.isPending ? "Syncing…" : "Sync"}
          </RoleButton>
        )}
      </div>
      {replicas.map((replica) => (
        <div key={replica.target} className="copy">
          <Health {...replica} /> <code>{replica.target}</code>
        </div>
      ))}
      {done && (
        <p className={done.problems.length > 0 ? "notice" : "notice good"} role="status">
          Checked {count(done.capsules, "capsule")}. Copies made or repaired: {number(done.copied)}.
          {done.shredded > 0 && ` Forgotten copies removed: ${number(done.shredded)}.`}
        </p>
      )}
      {(sync.error ? [sync.error.message] : done?.problems)?.map((problem) => (
        <p key={problem} className="notice error" role="alert">
          {problem}
        </p>
      ))}
      <Notes notes={done?.notes ?? []} />
    </section>
  );
}
