// What is under way in each session. It outlives the view, so a reply streams on behind another one, but not the page.

import type { QueryClient } from "@tanstack/react-query";
import { useSyncExternalStore } from "react";
import { events, get } from "../api/client";
import type { Api, Page } from "../api/types";
import { checkKey } from "../components/forms";
import type { Form } from "./fields";
import { type Session, sessionPath, type Turn } from "./hooks";

/** The key is held with its provider, so that it can reach no other. */
export type Choice = { provider: string; model: string; key: string };
export type PendingTurn = { message: string; reply: string; after: number; stop: () => void };
type ChatState = {
  text: string;
  notes: string[];
  problem?: string;
  choice?: Choice;
  pending?: PendingTurn;
  form?: Form;
};

const EMPTY: ChatState = { text: "", notes: [] };
const states = new Map<string, ChatState>();
const listeners = new Set<() => void>();
const stateOf = ({ id }: Session) => states.get(id) ?? EMPTY;

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

export const useChatState = (session: Session) => useSyncExternalStore(subscribe, () => stateOf(session));

export function change(session: Session, to: Partial<ChatState>) {
  states.set(session.id, { ...stateOf(session), ...to });
  for (const listener of listeners) listener();
}

export const isStoredAs = (pending: PendingTurn, turn?: Turn) =>
  Boolean(turn && turn.number > pending.after && turn.message === pending.message);

async function stream(session: Session, pending: PendingTurn, { key, provider, model }: Choice, signal: AbortSignal) {
  checkKey(key);
  const body = { message: pending.message, provider, model: model.trim(), stream: true };
  let reply = "";
  for await (const event of events<Api["ChatEvent"]>(`${sessionPath(session.id)}/chat`, { body, key, signal })) {
    if (event.problem) throw new Error(event.problem.message);
    if (event.done) return event.done;
    reply += event.text ?? "";
    change(session, { pending: { ...pending, reply } });
  }
  throw new Error("The connection to ForkMind broke. Check that it is running, and send the message again.");
}

/** A message that does not become a turn goes back into the box, ahead of anything typed since. */
export async function send(client: QueryClient, session: Session, choice: Choice) {
  const stopping = new AbortController();
  const pending = { message: stateOf(session).text, reply: "", after: session.turns, stop: () => stopping.abort() };
  change(session, { text: "", notes: [], problem: undefined, pending });
  try {
    change(session, { notes: (await stream(session, pending, choice, stopping.signal)).notes });
  } catch (error) {
    // A turn is stored before its session is titled, and Stop may come in between.
    const newest = await get<Page<Turn>>(`${sessionPath(session.id)}/turns?limit=1`).catch(() => undefined);
    if (!isStoredAs(pending, newest?.items[0])) {
      const text = [pending.message, stateOf(session).text].filter(Boolean).join("\n\n");
      const why = stopping.signal.aborted
        ? { notes: ["Stopped. No turn was added, and your message is back in the box."] }
        : { problem: (error as Error).message };
      return change(session, { text, ...why, pending: undefined });
    }
  }
  await client.invalidateQueries();
  change(session, { pending: undefined });
}
