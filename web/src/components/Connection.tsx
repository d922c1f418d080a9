// The foot of the sidebar: whether the page follows the store, and the way to sign out.
import { LogOut } from "lucide-react";
import { useLive } from "../api/live";
import { useSignOut } from "../api/signOut";

const LABELS = { connecting: "Connecting…", live: "Live", reconnecting: "Reconnecting…", refused: "Not signed in" };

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
