/** The conversations of two runs, grouped by how they differ. */
import type { ReactNode } from "react";
import { useState } from "react";
import { Link } from "wouter";
import { compareStepsUrl, refOf, stepUrl } from "../api/refs";
import type { Api } from "../api/types";
import { number } from "../format";
import "./conversation-diffs.css";

type Conversation = Api["ConversationDiff"];
type ShowSteps = (numbers: number[]) => ReactNode;

const PAGE = 50;
const GROUPS = [
  { status: "route", label: "Changed route", tone: "error", open: true },
  { status: "failed", label: "Failed", tone: "error", open: true },
  { status: "gone", label: "Gone", tone: "error", open: true },
  { status: "new", label: "New", tone: "new", open: true },
  { status: "wording", label: "Changed only wording", tone: "fork", open: false },
  { status: "same", label: "The same", tone: "good", open: false },
] as const;
const DOUBTS = { task: null, similarity: "paired by similarity", guess: "paired by a guess" };

/** The page of the steps that show the difference, or of the last step where one run lacks the conversation. */
function urlOf({ aRef, bRef }: Conversation) {
  if (aRef && bRef) return compareStepsUrl(refOf({ ref: aRef }), refOf({ ref: bRef }));
  return stepUrl(refOf({ ref: aRef ?? bRef ?? "" }));
}

function Row({ conversation, showSteps }: { conversation: Conversation; showSteps: ShowSteps }) {
  const doubt = conversation.pairedBy && DOUBTS[conversation.pairedBy];
  return (
    <li>
      <div>
        <Link href={urlOf(conversation)}>{conversation.task || "(no task)"}</Link>{" "}
        {conversation.isSubagent && <span className="chip">subagent</span>}{" "}
        {doubt && <span className="chip">{doubt}</span>}
        {conversation.difference && <div className="mono">{conversation.difference}</div>}
      </div>
      {showSteps(conversation.steps)}
    </li>
  );
}

interface Props {
  conversations: Conversation[];
  showSteps: ShowSteps;
}

function Group({ group, conversations, showSteps }: Props & { group: (typeof GROUPS)[number] }) {
  const [shown, setShown] = useState(PAGE);
  if (conversations.length === 0) return null;
  return (
    <details open={group.open}>
      <summary>
        {group.label} <span className={`chip ${group.tone}`}>{number(conversations.length)}</span>
      </summary>
      <ul aria-label={group.label}>
        {conversations.slice(0, shown).map((conversation) => (
          <Row key={`${conversation.aStep} ${conversation.bStep}`} conversation={conversation} showSteps={showSteps} />
        ))}
      </ul>
      {conversations.length > shown && (
        <button type="button" onClick={() => setShown(shown + PAGE)}>
          Show more
        </button>
      )}
    </details>
  );
}

export const ConversationDiffs = ({ conversations, showSteps }: Props) => (
  <section className="conversation-diffs" aria-label="Conversations">
    <h2>Conversations</h2>
    {GROUPS.map((group) => (
      <Group
        key={group.status}
        group={group}
        conversations={conversations.filter((conversation) => conversation.status === group.status)}
        showSteps={showSteps}
      />
    ))}
  </section>
);
