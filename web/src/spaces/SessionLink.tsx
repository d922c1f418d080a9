import { useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { get, segment } from "../api/client";
import type { AttemptRef } from "../api/refs";
import type { Api } from "../api/types";
import { sessionUrl } from "../format";

export const turnUrl = (session: string, turn?: number) => sessionUrl(session) + (turn ? `?turn=${turn}` : "");

function useSessionOf(attempt: AttemptRef) {
  const path = `/api/node/${segment(attempt)}/session`;
  return useQuery({ queryKey: [path], queryFn: () => get<Api["SessionTurn"] | null>(path) }).data;
}

/** Leads from a recorded call to the chat turn in which it was asked. Any other call gets nothing. */
export function SessionLink({ attempt }: { attempt: AttemptRef }) {
  const found = useSessionOf(attempt);
  if (!found) return null;
  return (
    <p className="muted line">
      Asked in the session{" "}
      <Link href={turnUrl(found.session.name, found.turn)}>
        {found.session.name}, turn {found.turn}
      </Link>
    </p>
  );
}
