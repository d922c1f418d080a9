// Whether the server has asked this page to sign in. That is done in another tab, so that nothing typed here is lost.
import { useSyncExternalStore } from "react";

/** Says whether this browser is signed in. A server that needs its token everywhere answers 401 instead of no. */
export const SIGNED_IN = "/api/ui/signed-in";

const listeners = new Set<() => void>();
let refused: string | undefined;

function setRefused(request?: string) {
  refused = request;
  for (const listener of listeners) listener();
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

/** Some routes are open to all, so only the request that was refused can show that signing in has worked. */
export function noteAnswer(request: string, status: number) {
  if (status === 401) setRefused(request);
  else if (request === refused) setRefused();
}

/** Signing in ends by opening the dashboard, which tells the other tabs to try again. */
export function watchSignIn(retry: () => void) {
  const tabs = new BroadcastChannel("opened");
  tabs.onmessage = () => {
    if (!refused) return;
    setRefused();
    retry();
  };
  tabs.postMessage(null);
}

export const useMustSignIn = () => useSyncExternalStore(subscribe, () => refused !== undefined);
