import { useMustSignIn } from "../api/signIn";

export const SignIn = () =>
  useMustSignIn() && (
    <p className="notice sign-in" role="status">
      This needs the server's token.{" "}
      <a href="/sign-in" target="_blank" rel="noopener">
        Sign in
      </a>{" "}
      in a new tab, then try again here. What you have typed stays.
    </p>
  );
