import { PanelLeft, Plus, Trash2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { Empty, More, Pending } from "../components/States";
import { count, sessionUrl, spaceUrl } from "../format";
import { Chat } from "./Chat";
import { DeleteDialog, type Named, NewSessionDialog, NewSpaceDialog } from "./Dialogs";
import { useOutsideChanges, useSessions, useSpaces } from "./hooks";
import { SpacePage } from "./SpacePage";
import "./spaces.css";

export default function Workspace({ kind, name }: Named) {
  useOutsideChanges();
  const spaces = useSpaces().data?.items ?? [];
  const sessions = useSessions();
  const [making, setMaking] = useState<Named["kind"]>();
  const [toDelete, setToDelete] = useState<Named>();
  // In a narrow window the list covers the view, until another one is opened.
  const [listedOver, setListedOver] = useState<string>();
  const view = `${kind}/${name}`;
  const isOpen = (item: Named) => item.kind === kind && item.name === name;

  const heading = (title: string, what: Named["kind"]) => (
    <div className="row rail-heading">
      <h2 className="grow">{title}</h2>
      <button
        type="button"
        className="quiet"
        aria-label={`New ${what}`}
        title={`New ${what}`}
        onClick={() => setMaking(what)}
      >
        <Plus />
      </button>
    </div>
  );
  const entry = (item: Named, href: string, detail: ReactNode) => (
    <li key={item.name}>
      <Link href={href} aria-current={isOpen(item) ? "page" : undefined} onClick={() => setListedOver(undefined)}>
        <strong className="line">{item.name}</strong>
        <span className="line muted small">{detail}</span>
      </Link>
      <button
        type="button"
        className="quiet"
        aria-label={`Delete ${item.kind} ${item.name}`}
        onClick={() => setToDelete(item)}
      >
        <Trash2 />
      </button>
    </li>
  );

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
      <nav className="rail" aria-label="Spaces and sessions">
        {heading("Spaces", "space")}
        <ul>
          {spaces.map((space) =>
            entry({ kind: "space", name: space.name }, spaceUrl(space.name), Object.keys(space.branches).join(" · ")),
          )}
        </ul>
        {heading("Sessions", "session")}
        <ul>
          {sessions.items.map((session) =>
            entry(
              { kind: "session", name: session.name },
              sessionUrl(session.name),
              [session.space, session.title ?? count(session.turns, "turn")].filter(Boolean).join(" · "),
            ),
          )}
        </ul>
        <More query={sessions.query} />
      </nav>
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
                <button type="button" className="primary" onClick={() => setMaking("session")}>
                  Start a session
                </button>
              </div>
            </Empty>
          ) : (
            <Pending query={sessions.query} />
          )}
        </div>
      )}
      {making === "space" && <NewSpaceDialog onClose={() => setMaking(undefined)} />}
      {making === "session" && (
        <NewSessionDialog
          space={kind === "space" ? name : (sessions.items.find((session) => session.name === name)?.space ?? "")}
          onClose={() => setMaking(undefined)}
        />
      )}
      {toDelete && <DeleteDialog {...toDelete} open={isOpen(toDelete)} onClose={() => setToDelete(undefined)} />}
    </div>
  );
}
