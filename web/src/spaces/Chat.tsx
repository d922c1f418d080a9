import { Eye, GitBranch, History as HistoryIcon, Milestone } from "lucide-react";
import { useState } from "react";
import { useRefusal } from "../api/user";
import { RoleButton } from "../components/RoleButton";
import { CopyButton, Pending } from "../components/States";
import { LongText } from "../components/Text";
import { useParam } from "../components/useParam";
import { CheckpointDialog } from "./CheckpointDialog";
import { Composer, useChoice } from "./Composer";
import { useChatState } from "./chatState";
import { AttachDialog, RenameButton } from "./Dialogs";
import { titleOf } from "./fields";
import { type Session, useMounting, useSession, useSessionContext, useSpace } from "./hooks";
import { Missing } from "./Missing";
import { History, Panel, Seen } from "./Panels";
import { MODES } from "./Parts";
import { isNotFound, useLinkedTurns } from "./sessionHooks";
import { Transcript } from "./Transcript";

export function Chat({ name }: { name: string }) {
  const query = useSession(name);
  if (query.data && isNotFound(query.error)) {
    return (
      <Missing kind="session" name={name} id={query.data.id}>
        <Unsent session={query.data} />
      </Missing>
    );
  }
  return query.data ? (
    <Opened key={query.data.id} session={query.data} />
  ) : (
    <div className="page">
      <Pending query={query} />
    </div>
  );
}

/** What was typed in a session that is gone. */
function Unsent({ session }: { session: Session }) {
  const { text } = useChatState(session);
  if (!text) return null;
  return (
    <>
      <div className="verbatim unsent">
        <LongText text={text} />
      </div>
      <CopyButton label="Copy your unsent message" text={() => text} />
    </>
  );
}

function Opened({ session }: { session: Session }) {
  const [panel, setPanel] = useParam("panel");
  const [dialog, setDialog] = useState<"attach" | "save">();
  const turns = useLinkedTurns(session.id);
  const choice = useChoice(session);
  const refusal = useRefusal("member");
  const context = useSessionContext(session.id, choice.provider, choice.model.trim());
  const loaded = useSpace(session.space).data;
  const space = loaded?.name === session.space ? loaded : undefined;
  const mounting = useMounting();
  const base = space?.checkpoints.find((checkpoint) => checkpoint.id === session.checkpoint);
  const toggle = (name: string) => setPanel(panel === name ? "" : name);
  const close = () => setDialog(undefined);
  return (
    <div className="page">
      <header className="bar chat-bar">
        <h1>{session.name}</h1>
        <RenameButton kind="session" name={session.name} />
        <button
          type="button"
          className={`mode mode-${session.mode}`}
          aria-label={`${session.mode}: checkpoint history`}
          aria-expanded={panel === "history"}
          title={MODES[session.mode]}
          onClick={() => toggle("history")}
        >
          <HistoryIcon /> {session.mode}
        </button>
        <button
          type="button"
          className="quiet place"
          title="Space, branch and memory scope"
          onClick={() => setDialog("attach")}
        >
          <GitBranch />
          <span className="line">
            {session.space ? `${session.space} / ${session.branch} · latest ${session.scope}` : "Attach a space"}
          </span>
        </button>
        <span className="grow" />
        <button type="button" aria-expanded={panel === "context"} onClick={() => toggle("context")}>
          <Eye /> What the model sees
        </button>
        <RoleButton needs="member" type="button" onClick={() => setDialog("save")}>
          <Milestone /> Save checkpoint
        </RoleButton>
      </header>
      <div className="chat-body">
        <div className="chat">
          <Transcript session={session} turns={turns} context={context.data} space={space} choice={choice} />
          <div className="chat-foot stack">
            {session.mode === "MOUNTED" && (
              <div className="notice row">
                <span className="grow">
                  Mounted on <strong>{base ? titleOf(base) : session.checkpoint}</strong>. Later work is hidden from the
                  model, and saving starts a branch. {mounting.error?.message}
                </span>
                <RoleButton needs="member" type="button" onClick={() => mounting.mutate({ session: session.id })}>
                  Unmount
                </RoleButton>
              </div>
            )}
            {refusal ? (
              <p className="notice">You can read this chat, but not write in it. {refusal}</p>
            ) : (
              <Composer session={session} choice={choice} turns={turns.items} tokens={context.data?.tokensEstimated} />
            )}
          </div>
        </div>
        {panel === "history" && (
          <Panel title="Checkpoint history" onClose={() => setPanel("")}>
            <History session={session} space={space} />
          </Panel>
        )}
        {panel === "context" && (
          <Panel title="What the model sees" onClose={() => setPanel("")}>
            <Seen query={context} />
          </Panel>
        )}
      </div>
      {(dialog === "attach" || (dialog === "save" && !session.space)) && (
        <AttachDialog session={session} onClose={close} onAttached={dialog === "attach" ? close : undefined} />
      )}
      {dialog === "save" && space && <CheckpointDialog session={session} space={space} onClose={close} />}
    </div>
  );
}
