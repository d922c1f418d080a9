// Who is signed in, and what their role allows. The server enforces that, and the page only spares users the refusal.
import { hasServer } from "../standalone/data";
import { useGet } from "./hooks";
import type { Api } from "./types";

export type Need = "member" | "admin";

const SUFFICIENT = { member: ["member", "admin"], admin: ["admin"] };

/** Null on a server that was given no token. */
export const useUser = () => useGet<Api["CurrentUser"] | null>("/api/ui/user", hasServer).data;

export const useAuthors = () => useGet<string[]>("/api/ui/authors", hasServer).data ?? [];

/** Why the user may not do what needs this role, or undefined if they may. */
export function useRefusal(need: Need) {
  const user = useUser();
  if (!user || SUFFICIENT[need].includes(user.role)) return undefined;
  return `This needs the role ${SUFFICIENT[need].join(" or ")}, and yours is ${user.role}.`;
}
