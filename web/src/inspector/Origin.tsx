import { Link } from "wouter";
import { useRun } from "../api/hooks";
import { shownRef } from "../api/refs";
import type { Api } from "../api/types";
import { runUrl } from "../format";
import { SessionLink } from "../spaces/SessionLink";
import "./origin.css";

function RunStep({ run, step }: { run: string; step: number | null }) {
  const name = useRun(run).data?.name;
  return (
    <span className="line">
      {step === null ? "In" : `Step ${step} of`} the run <Link href={runUrl(run)}>{name ?? run}</Link>
    </span>
  );
}

/** Links to what an attempt was made for. */
export function Origin({ node }: { node: Api["Node"] }) {
  const { meta } = node;
  return (
    <div className="row wrap muted origin">
      {meta.run && <RunStep key={meta.run} run={meta.run} step={meta.step} />}
      <SessionLink attempt={shownRef(node)} />
    </div>
  );
}
