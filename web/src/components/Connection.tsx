// The foot of the sidebar: who is signed in, whether the page follows the store, and the way to sign out.
import { LogOut, UserRound } from "lucide-react";
import { useLive } from "../api/live";
import { useSignOut } from "../api/signOut";
import { useUser } from "../api/user";

const LABELS = { connecting: "Connecting…", live: "Live", reconnecting: "Reconnecting…", refused: "Not signed in" };

export function SignedInUser() {
  const user = useUser();
  if (!user) return null;
  const name = user.name ?? "Server's token";
  return (
    <p className="signed-in" title={`Signed in: ${name}, with the role ${user.role}`}>
      <UserRound /> <span className="line">{name}</span> <span className="chip">{user.role}</span>
    </p>
  );
}

export function Connection() {
  const { connection } = useLive();
  const { isSignedIn, signOut } = useSignOut();
  return (
    <>
      <span className={`status ${connection === "live" ? "complete" : "incomplete"} grow`} role="status">
        {LABELS[connection]}
      </span>
      {isSignedIn && connection === "live" && (
        <button type="button" className="quiet" aria-label="Sign out" title="Sign out" onClick={signOut}>
          <LogOut />
        </button>
      )}
    </>
  );
}
