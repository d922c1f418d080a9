import { PanelLeft } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { RoleButton } from "../components/RoleButton";
import { Empty, Pending } from "../components/States";
import { sessionUrl } from "../format";
import { Chat } from "./Chat";
import { DeleteDialog, NewSessionDialog, NewSpaceDialog } from "./Dialogs";
import { useSessions, useSpace } from "./hooks";
import { Rail } from "./Rail";
import { SpacePage, useSelectedCheckpoint } from "./SpacePage";
import { type Named, useOutsideChanges } from "./sessionHooks";
import "./spaces.css";
import "./sessions.css";

/** Where a new session starts: on the branch of the selected checkpoint, or of the open session. */
function usePlace({ kind, name }: Named) {
  const space = useSpace(kind === "space" && name ? name : null).data;
  const [selected] = useSelectedCheckpoint(space);
  const session = useSessions().items.find((listed) => listed.name === name);
  if (kind === "session") return { space: session?.space ?? "", branch: session?.branch ?? "main" };
  return { space: name, branch: selected?.branch ?? "main" };
}

export default function Workspace({ kind, name }: Named) {
  useOutsideChanges();
  const place = usePlace({ kind, name });
  const sessions = useSessions();
  const [making, setMaking] = useState<Named["kind"]>();
  const [toDelete, setToDelete] = useState<Named>();
  // In a narrow window the list covers the view, until another one is opened.
  const [listedOver, setListedOver] = useState<string>();
  const view = `${kind}/${name}`;

  return (
    <div className={`workspace ${listedOver === view ? "listing" : ""}`}>
      <button
        type="button"
        className="quiet rail-toggle"
        aria-label="Spaces and sessions"
        aria-expanded={listedOver === view}
        onClick={() => setListedOver(listedOver === view ? undefined : view)}
      >
        <PanelLeft />
      </button>
      <Rail open={{ kind, name }} onOpen={() => setListedOver(undefined)} onNew={setMaking} onDelete={setToDelete} />
      {name && kind === "session" && <Chat key={name} name={name} />}
      {name && kind === "space" && <SpacePage key={name} name={name} onNewSession={() => setMaking("session")} />}
      {!name && (
        <div className="page">
          {sessions.query.data ? (
            <Empty title="Decide once, and go on from there">
              <p>
                Chat in a session, and save what you decided as a checkpoint in a space.
                <br />
                Any model can continue from it, and you can fork it to try another way.
              </p>
              <div className="row wrap">
                {sessions.items.slice(0, 1).map((last) => (
                  <Link key={last.id} className="button" href={sessionUrl(last.name)}>
                    Continue {last.name}
                  </Link>
                ))}
                <RoleButton needs="member" type="button" className="primary" onClick={() => setMaking("session")}>
                  Start a session
                </RoleButton>
              </div>
            </Empty>
          ) : (
            <Pending query={sessions.query} />
          )}
        </div>
      )}
      {making === "space" && <NewSpaceDialog onClose={() => setMaking(undefined)} />}
      {making === "session" && <NewSessionDialog {...place} onClose={() => setMaking(undefined)} />}
      {toDelete && (
        <DeleteDialog
          {...toDelete}
          open={toDelete.kind === kind && toDelete.name === name}
          onClose={() => setToDelete(undefined)}
        />
      )}
    </div>
  );
}
