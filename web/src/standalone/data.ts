/** What a shared page holds. `forkmind/sharing/page` writes it into the file, and the dashboard's own page has none. */
import { parseAnswer } from "../api/exactJson";
import type { Api, Summary } from "../api/types";
import { readerOf } from "./valueTable";

/** `parent` and `source` are refs, `tree` is a conversation's id, and `inspection` a place in the table of values. */
export type SharedAttempt = {
  summary: Summary;
  parent: string | null;
  source: string | null;
  tree: string;
  files: Api["ChangedFiles"] | null;
  inspection: number;
};

type Contents = {
  isMasked: boolean;
  details: Api["RunDetails"];
  steps: Api["RunStep"][];
  otherCalls: Api["OtherCallDetails"][];
  files: Api["ChangedFiles"] | null;
  explanation: Api["Explanation"];
  savings: Api["OffloadSavings"] | null;
  reports: Api["BlameReport"][];
  trees: Api["Tree"][];
  attempts: SharedAttempt[];
};

function readSharedRun(text: string) {
  const table: unknown[] = parseAnswer(text);
  const read = readerOf(table);
  const contents = read<Contents>(table.length - 1);
  return {
    ...contents,
    run: contents.details.run,
    attemptsByRef: new Map(contents.attempts.map((attempt) => [attempt.summary.ref, attempt])),
    inspect: (attempt: SharedAttempt) => read<Api["Inspection"]>(attempt.inspection),
  };
}

export type SharedRun = ReturnType<typeof readSharedRun>;

const embedded = document.getElementById("shared-run")?.textContent;

export const sharedRun = embedded ? readSharedRun(embedded) : undefined;

/** False in a shared page, which leaves out whatever needs a server. */
export const hasServer = sharedRun === undefined;
