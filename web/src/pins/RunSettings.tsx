import { type ReactNode, useEffect, useState } from "react";
import { useDemo } from "../api/hooks";
import { useDraft } from "../components/drafts";
import { Checkbox, Input, KeyInput, ProviderSelect, TextArea } from "../components/Fields";
import { checkKey } from "../components/forms";
import type { Pin, Running } from "./hooks";

const AS_PINNED = {
  system: "",
  model: "",
  provider: "",
  repeat: "1",
  rate: "1",
  noJudge: false,
  key: "",
  judgeKey: "",
};
export type Settings = typeof AS_PINNED;

// Keys outlive the view, so that they are there on the way back from a comparison, but never the page.
let rememberedKeys = { key: "", judgeKey: "" };

export function useSettings() {
  const [typed, setTyped] = useDraft<Partial<Settings>>("test settings", {});
  const [keys, setKeys] = useState(rememberedKeys);
  useEffect(() => {
    rememberedKeys = keys;
  }, [keys]);
  function change({ key = keys.key, judgeKey = keys.judgeKey, ...others }: Partial<Settings>) {
    setKeys({ key, judgeKey });
    setTyped((before) => ({ ...before, ...others }));
  }
  return [{ ...AS_PINNED, ...typed, ...keys }, change] as const;
}

/** Throws when the settings do not suit these tests. */
export function runningOf(pins: Pin[], settings: Settings): Running {
  const { system, model, provider, repeat, rate, noJudge, key, judgeKey } = settings;
  checkKey(key + judgeKey);
  if (key && !provider && new Set(pins.map((pin) => pin.provider)).size > 1)
    throw new Error(
      "These tests go to several providers, and a key is for one. Choose a provider, or run them singly.",
    );
  const edit = { system: system || undefined, model: model.trim() || undefined, provider: provider || undefined };
  return { pins, key, judgeKey, options: { edit, repeat: Number(repeat), minPassRate: Number(rate), noJudge } };
}

type Bound = { settings: Settings; change: (to: Partial<Settings>) => void };

const binder =
  ({ settings, change }: Bound) =>
  (name: Exclude<keyof Settings, "noJudge">) => ({
    value: settings[name],
    onChange: (event: { target: { value: string } }) => change({ [name]: event.target.value }),
  });

/** The one prompt and model that the list of tests runs with. */
export function EditFields({ settings, change }: Bound) {
  const demo = useDemo().data;
  const bound = binder({ settings, change });
  return (
    <>
      {demo?.demo && (
        <p className="notice">
          These pass as pinned. To see them fail, run them with{" "}
          <button
            type="button"
            className="link"
            onClick={() => change({ system: "You are a coding agent. Be quick." })}
          >
            a hastier prompt
          </button>
        </p>
      )}
      <TextArea label="System prompt" rows={4} placeholder="As pinned" {...bound("system")} />
      <Input label="Model" placeholder="As pinned" {...bound("model")} />
    </>
  );
}

/** `children` are the fields that say what to change, and `onReset` clears any state of their own. */
export function RunSettings({
  settings,
  change,
  onReset,
  children,
}: Bound & { onReset?: () => void; children: ReactNode }) {
  const bound = binder({ settings, change });
  function reset() {
    change(AS_PINNED);
    onReset?.();
  }
  return (
    <aside className="scroll stack" aria-label="Run with">
      <div className="row">
        <h2 className="grow">Run with</h2>
        <button type="button" className="link" onClick={reset}>
          Reset
        </button>
      </div>
      {children}
      <ProviderSelect
        label="Provider"
        unset="As pinned"
        value={settings.provider}
        onChange={(event) => change({ provider: event.target.value, key: "" })}
      />
      <div className="columns">
        <Input label="Repeat" type="number" min={1} max={1000} required {...bound("repeat")} />
        <Input label="Pass rate needed" type="number" min={0} max={1} step="any" required {...bound("rate")} />
      </div>
      <KeyInput {...bound("key")} />
      <Checkbox
        label="Skip the judge"
        checked={settings.noJudge}
        onChange={() => change({ noJudge: !settings.noJudge })}
      />
      {!settings.noJudge && <KeyInput label="Judge's key" placeholder="If it needs another" {...bound("judgeKey")} />}
    </aside>
  );
}
