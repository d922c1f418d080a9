import { Check, Copy } from "lucide-react";
import { type ReactNode, useState } from "react";
import { ApiError } from "../api/client";
import type { State } from "../api/types";

export function Empty({ title, children }: { title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Pending({ query }: { query: { error: Error | null; refetch: () => unknown } }) {
  if (!query.error) {
    return (
      <p className="empty muted" role="status">
        Loading…
      </p>
    );
  }
  if (query.error instanceof ApiError && query.error.status === 403) {
    return (
      <Empty title="You may not see this">
        <p role="alert">{query.error.message}</p>
      </Empty>
    );
  }
  return (
    <Empty title="That could not be loaded">
      <p role="alert">{query.error.message}</p>
      <button type="button" onClick={() => query.refetch()}>
        Try again
      </button>
    </Empty>
  );
}

type Pages = { hasNextPage: boolean; isFetchingNextPage: boolean; fetchNextPage: () => unknown };

export function More({ query, label = "Show older" }: { query: Pages; label?: string }) {
  if (!query.hasNextPage) return null;
  return (
    <button type="button" className="more" disabled={query.isFetchingNextPage} onClick={() => query.fetchNextPage()}>
      {label}
    </button>
  );
}

export const Status = ({ state, label }: { state: State; label?: string }) => (
  <span className={`status ${state}`}>{label ?? state}</span>
);

export const Notes = ({ notes }: { notes: string[] }) =>
  notes.map((note) => (
    <p key={note} className="notice">
      {note}
    </p>
  ));

export function CopyButton({ label, text }: { label: string; text: () => string | Promise<string> }) {
  const [outcome, setOutcome] = useState<"Copied" | "Could not copy">();
  async function copy() {
    try {
      await navigator.clipboard.writeText(await text());
      setOutcome("Copied");
    } catch {
      setOutcome("Could not copy");
    }
    setTimeout(() => setOutcome(undefined), 1500);
  }
  return (
    <button type="button" onClick={copy}>
      {outcome === "Copied" ? <Check /> : <Copy />} {outcome ?? label}
    </button>
  );
}

export const Command = ({ children }: { children: string }) => (
  <div className="command">
    <code>{children}</code>
    <CopyButton label="Copy" text={() => children} />
  </div>
);

export const NothingRecorded = () => (
  <Empty title="Nothing is recorded yet">
    <p>Run your program under ForkMind, in this project's folder. Its calls appear here as they happen.</p>
    <Command>forkmind run -- python agent.py</Command>
    <p>Or point any program at this server:</p>
    <Command>{`export OPENAI_BASE_URL=${location.origin}/v1 ANTHROPIC_BASE_URL=${location.origin}`}</Command>
  </Empty>
);
