import type { ReactNode } from "react";
import { Link, Redirect } from "wouter";
import { Empty, Pending } from "../components/States";
import { sessionUrl, spaceUrl } from "../format";
import { isNotFound, type Named, useCurrentName } from "./sessionHooks";

type Props = Named & { id: string; children?: ReactNode };

/** An open space or session whose name no longer finds it. A rename is followed, and a deletion is said. */
export function Missing({ kind, name, id, children }: Props) {
  const current = useCurrentName(kind, id);
  if (current.data && current.data !== name) {
    const url = kind === "space" ? spaceUrl(current.data) : sessionUrl(current.data);
    return <Redirect replace to={url + location.search} />;
  }
  return (
    <div className="page">
      {isNotFound(current.error) ? (
        <Empty title={`The ${kind} ${name} was deleted`}>
          <p>That removed no recorded call from the history.</p>
          {children}
          <Link href="/spaces">Back to Spaces</Link>
        </Empty>
      ) : (
        <Pending query={current} />
      )}
    </div>
  );
}
