import type { ComponentProps } from "react";
import { type Need, useRefusal } from "../api/user";

/** A button for what `needs` a role. For any other role it is disabled, and its tooltip says why. */
export function RoleButton({ needs, ...props }: ComponentProps<"button"> & { needs: Need }) {
  const refusal = useRefusal(needs);
  return <button {...props} disabled={Boolean(refusal) || props.disabled} title={refusal ?? props.title} />;
}
