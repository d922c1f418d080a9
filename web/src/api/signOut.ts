// Signing out. Every tab then reloads, which drops the keys and the history that it holds in memory.
import { request } from "./client";
import { useChange, useGet } from "./hooks";
import { SIGNED_IN } from "./signIn";

const tabs = new BroadcastChannel("signed out");
tabs.onmessage = () => window.location.reload();

async function signOut() {
  await request("POST", "/api/ui/sign-out");
  tabs.postMessage(null);
  window.location.reload();
}

export function useSignOut() {
  const isSignedIn = useGet<boolean>(SIGNED_IN).data;
  const { mutate } = useChange(signOut);
  return { isSignedIn, signOut: () => mutate(undefined) };
}
