import type { ReactNode } from "react";
import { Link } from "wouter";
import { runUrl } from "../format";
import { sharedRun } from "../standalone/data";

type Props = { href: string; className?: string; title?: string; children: ReactNode };

/** A link to a view that a shared page may lack. There it is plain text, unless it leads to the page's own run. */
export function ServerLink({ href, ...rest }: Props) {
  const isReachable = !sharedRun || href === runUrl(sharedRun.run.id);
  return isReachable ? <Link href={href} {...rest} /> : <span {...rest} />;
}
