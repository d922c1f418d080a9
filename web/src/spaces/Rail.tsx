// The list of spaces and sessions beside the view.

import { Plus, Search, Trash2 } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import { Link } from "wouter";
import { AuthorChoice } from "../components/Filters";
import { RoleButton } from "../components/RoleButton";
import { More, Pending } from "../components/States";
import { useKeys } from "../components/useKeys";
import { count, sessionUrl, spaceUrl } from "../format";
import { MarkedQuote } from "../search/Marked";
import { useSessions, useSpaces } from "./hooks";
import { turnUrl } from "./SessionLink";
import { type Named, useSessionSearch } from "./sessionHooks";

type Actions = { open: Named; onOpen: () => void; onDelete: (item: Named) => void };
type EntryProps = { item: Named; href: string; date?: string; actions: Actions; children: ReactNode };

/** Today's time, this year's day, or else the whole date. */
function day(timestamp: string) {
  const moment = new Date(timestamp);
  const now = new Date();
  if (moment.toDateString() === now.toDateString()) return moment.toLocaleTimeString([], { timeStyle: "short" });
  const year = moment.getFullYear() === now.getFullYear() ? undefined : "numeric";
  return moment.toLocaleDateString([], { year, month: "short", day: "numeric" });
}

function Entry({ item, href, date, actions, children }: EntryProps) {
  const isOpen = item.kind === actions.open.kind && item.name === actions.open.name;
  return (
    <li>
      <Link href={href} aria-current={isOpen ? "page" : undefined} onClick={actions.onOpen}>
        <span className="row">
          <strong className="line grow">{item.name}</strong>
          {date && (
            <time className="muted small" dateTime={date} title={new Date(date).toLocaleString()}>
              {day(date)}
            </time>
          )}
        </span>
        {children}
      </Link>
      <RoleButton
        needs="admin"
        type="button"
        className="quiet"
        aria-label={`Delete ${item.kind} ${item.name}`}
        onClick={() => actions.onDelete(item)}
      >
        <Trash2 />
      </RoleButton>
    </li>
  );
}

const Detail = ({ parts }: { parts: (string | null)[] }) => (
  <span className="line muted small">{parts.filter(Boolean).join(" · ")}</span>
);

function AllSessions({ actions }: { actions: Actions }) {
  const [author, setAuthor] = useState("");
  const { items, query } = useSessions(author);
  return (
    <>
      <AuthorChoice value={author} onChange={setAuthor} />
      <ul>
        {items.map(({ id, name, space, title, turns, updatedAt, author }) => (
          <Entry key={id} item={{ kind: "session", name }} href={sessionUrl(name)} date={updatedAt} actions={actions}>
            <Detail parts={[space, author ?? null, title ?? count(turns, "turn")]} />
          </Entry>
        ))}
      </ul>
      <More query={query} />
    </>
  );
}

function FoundSessions({ phrase, actions }: { phrase: string; actions: Actions }) {
  const { items, query } = useSessionSearch(phrase);
  if (!query.data) return <Pending query={query} />;
  if (items.length === 0) return <p className="rail-note muted">No session has that.</p>;
  return (
    <>
      <ul>
        {items.map(({ session, turns, saidAt, ...quote }) => (
          <Entry
            key={session.id}
            item={{ kind: "session", name: session.name }}
            href={turnUrl(session.name, turns[0])}
            date={saidAt ?? session.updatedAt}
            actions={actions}
          >
            <span className="rail-snippet small">
              <MarkedQuote quote={quote} />
            </span>
            <Detail
              parts={[session.space, session.author ?? null, turns.length ? `in ${count(turns.length, "turn")}` : null]}
            />
          </Entry>
        ))}
      </ul>
      <More query={query} />
    </>
  );
}

export function Rail({ onNew, ...actions }: Actions & { onNew: (kind: Named["kind"]) => void }) {
  const spaces = useSpaces().data?.items ?? [];
  const [phrase, setPhrase] = useState("");
  const searchBox = useRef<HTMLInputElement>(null);
  useKeys({ "/": () => searchBox.current?.focus() });
  const heading = (title: string, kind: Named["kind"]) => (
    <div className="row rail-heading">
      <h2 className="grow">{title}</h2>
      <RoleButton
        needs="member"
        type="button"
        className="quiet"
        aria-label={`New ${kind}`}
        title={`New ${kind}`}
        onClick={() => onNew(kind)}
      >
        <Plus />
      </RoleButton>
    </div>
  );
  return (
    <nav className="rail" aria-label="Spaces and sessions">
      {heading("Spaces", "space")}
      <ul>
        {spaces.map(({ id, name, branches }) => (
          <Entry key={id} item={{ kind: "space", name }} href={spaceUrl(name)} actions={actions}>
            <Detail parts={Object.keys(branches)} />
          </Entry>
        ))}
      </ul>
      {heading("Sessions", "session")}
      <div className="searchbox">
        <Search />
        <input
          ref={searchBox}
          type="search"
          aria-label="Search sessions"
          placeholder="Search what was said"
          value={phrase}
          onChange={(event) => setPhrase(event.target.value)}
        />
      </div>
      {phrase.trim() ? <FoundSessions phrase={phrase} actions={actions} /> : <AllSessions actions={actions} />}
    </nav>
  );
}
