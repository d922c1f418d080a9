/** The notice on a reconstructed call, and the fields that fill its gaps in a form. */
import type { ReactNode } from "react";
import type { DraftFields } from "../components/drafts";
import { Input, TextArea } from "../components/Fields";
import { lacks, type Mark, markInWords } from "./mark";

export const GapNotice = ({ mark, children }: { mark: Mark; children?: ReactNode }) => (
  <p className="notice" role="note" aria-label="Reconstructed">
    {markInWords(mark)} {children}
  </p>
);

type FieldProps = { mark: Mark | null; draft: DraftFields };

export const LackingTools = ({ mark, draft }: FieldProps) =>
  lacks(mark, "tools") && (
    <TextArea
      label="Tools that it had"
      className="mono"
      placeholder="A JSON list, as OpenAI, Anthropic or MCP writes them"
      {...draft.field("tools")}
    />
  );

export const LackingModel = ({ mark, draft }: FieldProps) =>
  lacks(mark, "model") && <Input label="Model that answered" {...draft.field("model")} />;
