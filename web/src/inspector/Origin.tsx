import { shownRef } from "../api/refs";
import type { Api } from "../api/types";
import { RunLink } from "../components/RunLink";
import { SessionLink } from "../spaces/SessionLink";
import "./origin.css";

/** Links to what an attempt was made for. */
export function Origin({ node }: { node: Api["Node"] }) {
  const { meta } = node;
  return (
    <div className="row wrap muted origin">
      {meta.run && (
        <span className="line">
          {meta.step === null ? "In" : `Step ${meta.step} of`} the run <RunLink id={meta.run} />
        </span>
      )}
      <SessionLink attempt={shownRef(node)} />
    </div>
  );
}
