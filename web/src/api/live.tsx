import { useQueryClient } from "@tanstack/react-query";
import { createContext, type ReactNode, useContext, useEffect, useState } from "react";
import type { Api } from "./types";

type Live = { connected: boolean | null; inFlight: Api["InFlight"][] };

const LiveContext = createContext<Live>({ connected: null, inFlight: [] });
const RECONNECT_MS = 1000;

export const useLive = () => useContext(LiveContext);

/** Refetches what is on screen whenever any process stores an attempt. */
export function LiveProvider({ children }: { children: ReactNode }) {
  const client = useQueryClient();
  const [live, setLive] = useState<Live>({ connected: null, inFlight: [] });

  useEffect(() => {
    let source: EventSource | undefined;
    let retry: number | undefined;
    let cursor: number | undefined;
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
        if (pulse.cursor !== cursor) refetch();
        cursor = pulse.cursor;
        // A finished call stays on screen until its node has taken its place.
        void refetching.then(() => setLive({ connected: true, inFlight: pulse.inFlight }));
      };
      source.onerror = () => {
        disconnect();
        cursor = -1;
        setLive({ connected: false, inFlight: [] });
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
