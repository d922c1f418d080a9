/** The fields that change part of the prompt, or the tools, in every request that is sent. */
import { useState } from "react";
import type { DraftFields } from "../components/drafts";
import { TextArea } from "../components/Fields";

type Props = { draft: DraftFields; offersTools: boolean };

export function PartialChanges({ draft: { typed, field }, offersTools }: Props) {
  const names = ["replaceOld", "replaceNew", "patchOld", "patchNew", ...(offersTools ? ["tools"] : [])];
  const edited = names.some((name) => typed[name]);
  const [open, setOpen] = useState(edited);
  return (
    <details open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary className="line">
        Replace, patch or change the tools {edited && <span className="chip">edited</span>}
      </summary>
      {open && (
        <div className="stack">
          <TextArea label="Text to replace" {...field("replaceOld")} />
          <TextArea label="Its replacement" {...field("replaceNew")} />
          <TextArea label="Old template" placeholder="You serve {customer}. Be careful." {...field("patchOld")} />
          <TextArea label="New template" placeholder="You serve {customer}. Be brief." {...field("patchNew")} />
          {offersTools && (
            <TextArea
              label="New tools"
              className="mono"
              placeholder="A JSON list, as OpenAI, Anthropic or MCP writes them"
              {...field("tools")}
            />
          )}
        </div>
      )}
    </details>
  );
}
