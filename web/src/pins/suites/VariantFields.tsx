/** The fields that make a run's variants, and those that limit it. */
import { Plus, X } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import { Checkbox, Input, TextArea } from "../../components/Fields";
import type { Typed } from "./variants";

type ListProps<Item> = {
  noun: string;
  items: Item[];
  blank: Item;
  onChange: (items: Item[]) => void;
  children: (item: Item, number: number, set: (item: Item) => void, isNew: boolean) => ReactNode;
};

/** Fields that can be added and removed. The keyboard's focus goes to a new one, and stays near a removed one. */
function FieldList<Item>({ noun, items, blank, onChange, children }: ListProps<Item>) {
  const addButton = useRef<HTMLButtonElement>(null);
  const [added, setAdded] = useState<number>();
  function add() {
    setAdded(items.length);
    onChange([...items, blank]);
  }
  function remove(removed: number) {
    onChange(items.filter((_, at) => at !== removed));
    addButton.current?.focus();
  }
  const setter = (changed: number) => (to: Item) => onChange(items.map((item, at) => (at === changed ? to : item)));
  return (
    <div className="field-list">
      {items.map((item, at) => (
        <div key={at} className="row">
          <div className="grow">{children(item, at + 1, setter(at), at === added)}</div>
          <button type="button" className="link" aria-label={`Remove ${noun} ${at + 1}`} onClick={() => remove(at)}>
            <X />
          </button>
        </div>
      ))}
      <button ref={addButton} type="button" className="link" onClick={add}>
        <Plus /> Add a {noun}
      </button>
    </div>
  );
}

type Props = { typed: Typed; change: (to: Partial<Typed>) => void };

const textField = (label: string, placeholder: string): ListProps<string>["children"] =>
  function field(text, number, set, isNew) {
    return (
      <TextArea
        label={`${label} ${number}`}
        rows={3}
        placeholder={placeholder}
        autoFocus={isNew}
        value={text}
        onChange={(event) => set(event.target.value)}
      />
    );
  };

export const VariantFields = ({ typed, change }: Props) => (
  <>
    <TextArea
      label="Models"
      placeholder="As pinned, or one on each line"
      value={typed.models}
      onChange={(event) => change({ models: event.target.value })}
    />
    <FieldList noun="prompt" items={typed.prompts} blank="" onChange={(prompts) => change({ prompts })}>
      {textField("Prompt", "In place of each test's system prompt")}
    </FieldList>
    <FieldList
      noun="replacement"
      items={typed.replacements}
      blank={{ from: "", to: "" }}
      onChange={(replacements) => change({ replacements })}
    >
      {({ from, to }, number, set, isNew) => (
        <>
          <TextArea
            label={`Text ${number} to replace`}
            rows={1}
            placeholder="In each test's own prompt"
            autoFocus={isNew}
            value={from}
            onChange={(event) => set({ from: event.target.value, to })}
          />
          <TextArea
            label={`New text ${number}`}
            rows={1}
            value={to}
            onChange={(event) => set({ from, to: event.target.value })}
          />
        </>
      )}
    </FieldList>
    <FieldList noun="hint" items={typed.hints} blank="" onChange={(hints) => change({ hints })}>
      {textField("Hint", "Advice that the model gets besides the prompt")}
    </FieldList>
    <Checkbox
      label="Also run the tests as pinned"
      checked={typed.withPinned}
      onChange={() => change({ withPinned: !typed.withPinned })}
    />
    <Checkbox
      label="Only those that failed last"
      checked={typed.onlyFailed}
      onChange={() => change({ onlyFailed: !typed.onlyFailed })}
    />
    <div className="columns">
      <Input
        label="Call limit"
        type="number"
        min={1}
        placeholder="None"
        value={typed.maxCalls}
        onChange={(event) => change({ maxCalls: event.target.value })}
      />
      <Input
        label="Cost limit, in $"
        type="number"
        min={0.000001}
        step="any"
        placeholder="None"
        value={typed.maxCost}
        onChange={(event) => change({ maxCost: event.target.value })}
      />
    </div>
  </>
);
