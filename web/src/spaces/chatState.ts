// What is under way in each session. It outlives the view, so a reply streams on behind another one, but not the page.
// Its text also outlives a reload.

import type { QueryClient } from "@tanstack/react-query";
import { useSyncExternalStore } from "react";
import { events, get } from "../api/client";
import type { Api, Page } from "../api/types";
import { keepDraft, readDraft } from "../components/drafts";
import { checkKey } from "../components/forms";
import { type Session, sessionPath, type Turn } from "./hooks";

/** The key is held with its provider, so that it can reach no other. */
export type Choice = { provider: string; model: string; key: string };
/** A message, the reply so far, and how many turns its session had before it. */
type SentMessage = { message: string; reply: string; after: number };
export type PendingTurn = SentMessage & { stop: () => void };
type ChatState = {
  text: string;
  notes: string[];
  problem?: string;
  choice?: Choice;
  pending?: PendingTurn;
  /** What was pending when the page was reloaded. */
  interrupted?: SentMessage;
  /** As much as arrived of a reply that became no turn. */
  unfinished?: string;
};

type KeptState = Pick<ChatState, "text" | "choice" | "interrupted" | "unfinished">;

const states = new Map<string, ChatState>();
const listeners = new Set<() => void>();

function stateOf({ id }: Session): ChatState {
  const state = states.get(id) ?? { text: "", notes: [], ...readDraft<KeptState>(`chat/${id}`) };
  states.set(id, state);
  return state;
}

/** What a reload keeps, which is never the key. */
const kept = ({ text, choice, pending, interrupted, unfinished }: ChatState): KeptState => ({
  text,
  choice: choice && { ...choice, key: "" },
  interrupted: pending ?? interrupted,
  unfinished,
});

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

export const useChatState = (session: Session) => useSyncExternalStore(subscribe, () => stateOf(session));

export function change(session: Session, to: Partial<ChatState>) {
  states.set(session.id, { ...stateOf(session), ...to });
  keepDraft(`chat/${session.id}`, kept(stateOf(session)));
  for (const listener of listeners) listener();
}

export const isStoredAs = (pending: SentMessage, turn?: Turn) =>
  Boolean(turn && turn.number > pending.after && turn.message === pending.message);

async function stream(session: Session, pending: PendingTurn, { key, provider, model }: Choice, signal: AbortSignal) {
  checkKey(key);
  const body = { message: pending.message, provider, model: model.trim(), stream: true, waitForTitle: false };
  let reply = "";
  for await (const event of events<Api["ChatEvent"]>(`${sessionPath(session.id)}/chat`, { body, key, signal })) {
    if (event.problem) throw new Error(event.problem.message);
    if (event.done) return event.done;
    reply += event.text ?? "";
    change(session, { pending: { ...pending, reply } });
  }
  throw new Error("The connection to ForkMind broke. Check that it is running, and send the message again.");
}

/** A connection can end after the turn is stored, and before the page hears of it. */
async function becameTurn(session: Session, sent: SentMessage) {
  const newest = await get<Page<Turn>>(`${sessionPath(session.id)}/turns`).catch(() => undefined);
  return Boolean(newest?.items.some((turn) => isStoredAs(sent, turn)));
}

/** A message that did not become a turn goes back into the box, ahead of anything typed since. */
function takenBack(session: Session, sent: SentMessage): Partial<ChatState> {
  const text = [sent.message, stateOf(session).text].filter(Boolean).join("\n\n");
  return { text, unfinished: sent.reply };
}

/** Deals with a message whose reply a reload cut off. */
export async function recover(session: Session) {
  const { interrupted } = stateOf(session);
  if (!interrupted) return;
  const isTurn = await becameTurn(session, interrupted);
  if (!stateOf(session).interrupted) return;
  const notes = ["The reload stopped the reply. No turn was added, and your message is back in the box."];
  change(session, { interrupted: undefined, ...(!isTurn && { ...takenBack(session, interrupted), notes }) });
}

export async function send(client: QueryClient, session: Session, choice: Choice) {
  const stopping = new AbortController();
  const pending = { message: stateOf(session).text, reply: "", after: session.turns, stop: () => stopping.abort() };
  change(session, { text: "", notes: [], problem: undefined, unfinished: undefined, pending });
  try {
    change(session, { notes: (await stream(session, pending, choice, stopping.signal)).notes });
  } catch (error) {
    if (!(await becameTurn(session, pending))) {
      const why = stopping.signal.aborted
        ? { notes: ["Stopped. No turn was added, and your message is back in the box."] }
        : { problem: (error as Error).message };
      const soFar = stateOf(session).pending ?? pending;
      return change(session, { ...takenBack(session, soFar), ...why, pending: undefined });
    }
  }
  await client.invalidateQueries();
  change(session, { pending: undefined });
}
