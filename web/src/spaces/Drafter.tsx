import { Sparkles, Square } from "lucide-react";
import { useState } from "react";
import type { Api } from "../api/types";
import { useDraftFields } from "../components/drafts";
import { Input, KeyInput, Select, TextArea } from "../components/Fields";
import { useChatState } from "./chatState";
import { type Session, type useDrafting, useProviders } from "./hooks";

type Props = { session: Session; drafting: ReturnType<typeof useDrafting>; onDraft: (draft: Api["Draft"]) => void };

export const sourceDraftName = (session: Session) => `checkpoint-source/${session.id}`;

export function Drafter({ session, drafting, onDraft }: Props) {
  const providers = useProviders().data;
  const { choice } = useChatState(session);
  const { typed, field } = useDraftFields(sourceDraftName(session));
  const { source = "session", node = "", transcript = "" } = typed;
  const [typedKey, setKey] = useState<string>();
  const background = providers?.background;
  const key = typedKey ?? (choice && choice.provider === background ? choice.key : "");
  const material = source === "node" ? { fromNode: node.trim() } : source === "transcript" ? { transcript } : {};
  const ready = background && Object.values(material).every(Boolean) && !drafting.isPending;
  const draft = () => ready && drafting.mutate({ session: session.id, key, ...material }, { onSuccess: onDraft });
  return (
    <>
      {providers && !background ? (
        <p className="notice">
          No background model is configured, so nothing can be drafted. Set <code>background_provider</code> and{" "}
          <code>background_model</code> under <code>[chat]</code> in config.toml and restart ForkMind, or write the
          checkpoint yourself.
        </p>
      ) : (
        <Select label="Draft from" {...field("source", "session")}>
          <option value="session">This session's active turns</option>
          <option value="node">A recorded node's conversation</option>
          <option value="transcript">A pasted transcript</option>
        </Select>
      )}
      {source === "node" && (
        <Input label="Node id or tag" {...field("node")} onKeyDown={(event) => event.key === "Enter" && draft()} />
      )}
      {source === "transcript" && <TextArea label="Transcript to draft from" rows={8} {...field("transcript")} />}
      {providers?.items.some((provider) => provider.name === background && provider.needsKey) && (
        <KeyInput
          placeholder={`The server has none for ${background}`}
          value={key}
          onChange={(event) => setKey(event.target.value)}
        />
      )}
      {/* One button does both, so that it keeps the keyboard's focus. */}
      <button
        type="button"
        disabled={!ready && !drafting.isPending}
        onClick={drafting.isPending ? drafting.cancel : draft}
      >
        {drafting.isPending ? <Square /> : <Sparkles />} {drafting.isPending ? "Cancel the draft" : "Draft with AI"}
      </button>
      {drafting.isPending && <p role="status">Drafting…</p>}
      {drafting.isCancelled && <p role="status">Cancelled. The form is as it was.</p>}
      {background && (
        <p className="muted small">
          {background === "mock" ? "The mock, which is no real model," : `The background model on ${background}`} fills
          the form for you to review. Nothing is saved yet, and Undo brings back what you had.
        </p>
      )}
      {drafting.error && (
        <p className="notice error" role="alert">
          {drafting.error.message}
        </p>
      )}
    </>
  );
}
