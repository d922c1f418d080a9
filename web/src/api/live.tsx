import { useQueryClient } from "@tanstack/react-query";
import { createContext, type ReactNode, useContext, useEffect, useState } from "react";
import { ApiError, get } from "./client";
import { SIGNED_IN } from "./signIn";
import type { Api } from "./types";

type Live = { connection: "connecting" | "live" | "reconnecting" | "refused"; inFlight: Api["InFlight"][] };

const LiveContext = createContext<Live>({ connection: "connecting", inFlight: [] });
const RECONNECT_MS = 1000;

export const useLive = () => useContext(LiveContext);

/** An EventSource does not say why it failed, so an ordinary request finds out whether the token has changed. */
const isRefused = () =>
  get(SIGNED_IN).then(
    () => false,
    (error) => error instanceof ApiError && error.status === 401,
  );

/** Refetches what is on screen whenever any process changes the store. */
export function LiveProvider({ children }: { children: ReactNode }) {
  const client = useQueryClient();
  const [live, setLive] = useState<Live>({ connection: "connecting", inFlight: [] });

  useEffect(() => {
    let source: EventSource | undefined;
    let retry: number | undefined;
    let cursor: number | undefined;
    let revision: string | undefined;
    // One refetch at a time, or a busy store would cancel each before it finished.
    let refetching = Promise.resolve();
    let queued = false;

    function refetch() {
      if (queued) return;
      queued = true;
      refetching = refetching.then(() => {
        queued = false;
        return client.invalidateQueries();
      });
    }

    function disconnect() {
      source?.close();
      window.clearTimeout(retry);
    }

    // Browsers allow six connections to a server, so a hidden tab gives its own up.
    function connect() {
      disconnect();
      if (document.hidden && cursor !== undefined) return;
      source = new EventSource("/api/ui/pulse");
      source.onmessage = (event) => {
        const pulse: Api["Pulse"] = JSON.parse(event.data);
        if (pulse.cursor !== cursor || pulse.revision !== revision) refetch();
        cursor = pulse.cursor;
        revision = pulse.revision;
        // A finished call stays on screen until its node has taken its place.
        void refetching.then(() => setLive({ connection: "live", inFlight: pulse.inFlight }));
      };
      source.onerror = () => {
        disconnect();
        cursor = -1;
        setLive(({ connection }) => ({
          connection: connection === "refused" ? "refused" : "reconnecting",
          inFlight: [],
        }));
        void isRefused().then((refused) => {
          if (cursor === -1) setLive({ connection: refused ? "refused" : "reconnecting", inFlight: [] });
        });
        retry = window.setTimeout(connect, RECONNECT_MS);
      };
    }

    connect();
    document.addEventListener("visibilitychange", connect);
    return () => {
      disconnect();
      document.removeEventListener("visibilitychange", connect);
    };
  }, [client]);

  return <LiveContext value={live}>{children}</LiveContext>;
}
