import { useEffect } from "react";
import { useMustSignIn } from "../api/signIn";
import { useUser } from "../api/user";

/** Leaves for the sign-in page once a named token has ended, so that the history does not stay on its user's screen. */
function useLeavingWhenEnded(mustSignIn: boolean) {
  const isNamed = Boolean(useUser()?.name);
  useEffect(() => {
    if (mustSignIn && isNamed)
      location.replace(`/sign-in?next=${encodeURIComponent(location.pathname + location.search)}`);
  }, [mustSignIn, isNamed]);
}

export function SignIn() {
  const mustSignIn = useMustSignIn();
  useLeavingWhenEnded(mustSignIn);
  if (!mustSignIn) return null;
  return (
    <p className="notice sign-in" role="status">
      This needs the server's token.{" "}
      <a href="/sign-in" target="_blank" rel="noopener">
        Sign in
      </a>{" "}
      in a new tab, then try again here. What you have typed stays.
    </p>
  );
}
