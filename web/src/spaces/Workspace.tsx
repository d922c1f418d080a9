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
  const [doomed, setDoomed] = useState<Named>();
  // In a narrow window the list covers the view, until another one is opened.
  const [listedOver, setListedOver] = useState<string>();
  const view = `${kind}/${name}`;
  const isOpen = (one: Named) => one.kind === kind && one.name === name;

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
  const entry = (one: Named, href: string, detail: ReactNode) => (
    <li key={one.name}>
      <Link href={href} aria-current={isOpen(one) ? "page" : undefined} onClick={() => setListedOver(undefined)}>
        <strong className="line">{one.name}</strong>
        <span className="line muted small">{detail}</span>
      </Link>
      <button
        type="button"
        className="quiet"
        aria-label={`Delete ${one.kind} ${one.name}`}
        onClick={() => setDoomed(one)}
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
          {spaces.map((one) =>
            entry({ kind: "space", name: one.name }, spaceUrl(one.name), Object.keys(one.branches).join(" · ")),
          )}
        </ul>
        {heading("Sessions", "session")}
        <ul>
          {sessions.items.map((one) =>
            entry(
              { kind: "session", name: one.name },
              sessionUrl(one.name),
              [one.space, one.title ?? count(one.turns, "turn")].filter(Boolean).join(" · "),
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
          space={kind === "space" ? name : (sessions.items.find((one) => one.name === name)?.space ?? "")}
          onClose={() => setMaking(undefined)}
        />
      )}
      {doomed && <DeleteDialog {...doomed} open={isOpen(doomed)} onClose={() => setDoomed(undefined)} />}
    </div>
  );
}
