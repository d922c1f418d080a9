import { useQueryClient } from "@tanstack/react-query";
import { ArrowUp, KeyRound, Square } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { KeyInput } from "../components/Fields";
import { Notes } from "../components/States";
import { number } from "../format";
import { type Choice, change, recover, send, useChatState } from "./chatState";
import { type Session, type Turn, useProviders } from "./hooks";

/** What was picked here, else what the session used last, else what any session did, else the configuration's. */
export function useChoice(session: Session): Choice {
  const providers = useProviders().data;
  const picked = useChatState(session).choice;
  const name = picked?.provider ?? session.provider ?? providers?.lastProvider ?? providers?.default;
  const provider = providers?.items.find((offered) => offered.name === name);
  if (!provider) return { provider: "", model: "", key: "" };
  return (
    picked ?? { provider: provider.name, model: session.model ?? providers?.lastModel ?? provider.model ?? "", key: "" }
  );
}

type Props = { session: Session; choice: Choice; turns: Turn[]; tokens?: number };

export function Composer({ session, choice, turns, tokens }: Props) {
  const client = useQueryClient();
  const providers = useProviders().data?.items ?? [];
  const { text, pending, problem, notes } = useChatState(session);
  const [keyAsked, setKeyAsked] = useState(false);
  const box = useRef<HTMLTextAreaElement>(null);
  useEffect(() => box.current?.focus(), []);
  useEffect(() => void recover(session), [session]);

  const choose = (to: Partial<Choice>) => change(session, { choice: { ...choice, ...to } });
  function modelsOf(provider: string) {
    const used = turns.filter((turn) => turn.provider === provider).map((turn) => turn.model);
    return [...new Set([...used, providers.find((offered) => offered.name === provider)?.model ?? ""])].filter(Boolean);
  }
  const needsKey = providers.some((offered) => offered.name === choice.provider && offered.needsKey);
  const keyShown = needsKey || keyAsked || Boolean(choice.key);
  const isLastOffered = providers.some((offered) => offered.name === session.provider);
  const isProviderGone = session.provider && providers.length > 0 && !isLastOffered && !choice.provider;

  return (
    <>
      <Notes notes={notes} />
      {isProviderGone && (
        <p className="notice" role="status">
          This session last used the provider {session.provider}, which is no longer configured. Choose another to go
          on.
        </p>
      )}
      {problem && (
        <p className="notice error" role="alert">
          {problem}
        </p>
      )}
      <form
        className="composer"
        onSubmit={(event) => {
          event.preventDefault();
          if (text.trim() && !pending) void send(client, session, choice);
          box.current?.focus();
        }}
      >
        <textarea
          ref={box}
          aria-label="Message"
          placeholder="Write a message. Enter sends it, and Shift+Enter starts a line."
          value={text}
          onChange={(event) => change(session, { text: event.target.value })}
          onKeyDown={(event) => {
            if (event.key === "Escape") pending?.stop();
            if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
            event.preventDefault();
            event.currentTarget.form?.requestSubmit();
          }}
        />
        <div className="row wrap">
          <select
            aria-label="Provider"
            required
            disabled={Boolean(pending)}
            value={choice.provider}
            onChange={({ target: { value } }) => choose({ provider: value, model: modelsOf(value)[0] ?? "", key: "" })}
          >
            <option value="" disabled>
              Choose a provider
            </option>
            {providers.map(({ name }) => (
              <option key={name} value={name}>
                {name === "mock" ? "mock (no real model)" : name}
              </option>
            ))}
          </select>
          <input
            aria-label="Model"
            placeholder="Model"
            list="models"
            required
            spellCheck={false}
            disabled={Boolean(pending)}
            value={choice.model}
            onChange={(event) => choose({ model: event.target.value })}
          />
          <datalist id="models">
            {modelsOf(choice.provider).map((model) => (
              <option key={model} value={model} />
            ))}
          </datalist>
          {!keyShown && choice.provider !== "mock" && (
            <button
              type="button"
              className="quiet"
              aria-label="Type a key"
              title="Type a key"
              onClick={() => setKeyAsked(true)}
            >
              <KeyRound />
            </button>
          )}
          <span className="tokens right muted small line">
            {tokens ? <span>about {number(tokens)} tokens</span> : null}
          </span>
          {pending ? (
            <button key="stop" type="button" onClick={pending.stop}>
              <Square /> Stop
            </button>
          ) : (
            <button key="send" type="submit" className="primary" disabled={!text.trim()}>
              <ArrowUp /> Send
            </button>
          )}
        </div>
        {keyShown && choice.provider !== "mock" && (
          <KeyInput
            {...(needsKey && { placeholder: `The server has none for ${choice.provider}` })}
            value={choice.key}
            onChange={(event) => choose({ key: event.target.value })}
          />
        )}
      </form>
    </>
  );
}
