// Sending a fork or a replay, and what has come of it. Both outlive the dialog, and the outcome outlives a reload.

import { useQueryClient } from "@tanstack/react-query";
import { CancelledError, events, get, segment } from "../api/client";
import { useGet } from "../api/hooks";
import { type AttemptRef, refOf } from "../api/refs";
import type { Api, Summary } from "../api/types";
import { useDraft } from "../components/drafts";

export type Mode = "fork" | "replay";

/** `branches` has the calls that have ended, by their place in the order asked. `titles` names those of a fork. */
export type Outcome = {
  state: "sending" | "done" | "cancelled" | "failed";
  titles: string[];
  branches: Record<number, Api["Branch"]>;
  notes: string[];
  replay?: Api["Replay"];
  problem?: string;
};

const underWay = new Map<string, AbortController>();

function withEvent(outcome: Outcome, { index, branch, notes, replay, done }: Api["ResendEvent"]): Outcome {
  return {
    ...outcome,
    state: done ? "done" : "sending",
    branches: branch ? { ...outcome.branches, [index ?? 0]: branch } : outcome.branches,
    notes: notes ?? outcome.notes,
    replay: replay ?? outcome.replay,
  };
}

export function useResend(mode: Mode, source: AttemptRef) {
  const client = useQueryClient();
  const name = `${mode}-outcome/${source}`;
  const [kept, keep, dismiss] = useDraft<Outcome | undefined>(name, undefined);

  async function send(body: Api["ForkRequest"] | Api["ReplayForm"], key: string, titles: string[]) {
    const controller = new AbortController();
    underWay.set(name, controller);
    let outcome: Outcome = { state: "sending", titles, branches: {}, notes: [] };
    keep(outcome);
    try {
      const options = { body, key, signal: controller.signal };
      for await (const event of events<Api["ResendEvent"]>(`/api/ui/${mode}`, options)) {
        if (event.problem) throw new Error(event.problem.message);
        outcome = withEvent(outcome, event);
        keep(outcome);
        if (event.done) return;
      }
      throw new Error("The connection to ForkMind broke. The calls that it had made are recorded.");
    } catch (error) {
      if (error instanceof CancelledError) keep({ ...outcome, state: "cancelled" });
      else keep({ ...outcome, state: "failed", problem: (error as Error).message });
    } finally {
      underWay.delete(name);
      void client.invalidateQueries();
    }
  }

  // A reload closes the connection, which cancels what was under way.
  const wasReloaded = kept?.state === "sending" && !underWay.has(name);
  const outcome: Outcome | undefined = wasReloaded ? { ...kept, state: "cancelled" } : kept;
  return { outcome, send, dismiss, cancel: () => underWay.get(name)?.abort() };
}

/** A sample's number changes when one that started before it ends after it, so the refs are asked for afresh. */
export function useRefs(branches: Api["Branch"][]) {
  const ids = branches.map((branch) => branch.attemptId).join();
  const refs = useGet<Record<string, string>>(`/api/ui/attempt-refs?ids=${ids}`, Boolean(ids)).data;
  return (branch: Api["Branch"]) => refOf({ ref: refs?.[branch.attemptId] ?? branch.ref ?? branch.nodeId });
}

export const useReplayEnds = (start: AttemptRef) => useGet<Summary[]>(`/api/ui/replay-ends/${segment(start)}`);

export const fetchRequestText = (ref: AttemptRef) => get<string>(`/api/ui/request-text/${segment(ref)}`);
