import type { Api } from "../api/types";
import { size } from "../format";
import { hasServer } from "../standalone/data";
import { Excerpt } from "./Excerpt";
import { inputUrl } from "./hooks";

export function RunInput({ details: { run, input, inputOverLimit } }: { details: Api["RunDetails"] }) {
  if (!input) return <p className="muted">Nothing was piped into this run's program.</p>;
  return (
    <section className="stack" aria-label="Input">
      {inputOverLimit && <p className="notice">Only the first {size(input.sizeBytes)} were recorded.</p>}
      <Excerpt excerpt={input} ifCut={hasServer ? "The download has it all." : "The rest is not in this page."} />
      {hasServer && (
        <div className="row">
          <a className="button" href={inputUrl(run.id)}>
            Download
          </a>
        </div>
      )}
    </section>
  );
}
