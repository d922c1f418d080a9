import { useRun } from "../api/hooks";
import { runUrl } from "../format";
import { ServerLink } from "./ServerLink";

/** A link to a run, under its name if it has one. */
export function RunLink({ id }: { id: string }) {
  const run = useRun(id).data;
  const name = run?.id === id ? run.name : null; // The last run's answer stays while this one is fetched.
  return (
    <ServerLink href={runUrl(id)} title={id}>
      {name ?? id}
    </ServerLink>
  );
}
