import { Search } from "lucide-react";
import { type KeyboardEvent, useEffect, useRef, useState } from "react";
import { useNames } from "../api/hooks";
import { useAuthors } from "../api/user";
import { useKeys } from "./useKeys";
import { useParam } from "./useParam";

const TYPING_MS = 200;

type OnEnter = (withShift: boolean) => void;
type TextFilterProps = { name: string; label: string; autoKey?: string; onEnter?: OnEnter };

function TextFilter({ name, label, autoKey, onEnter }: TextFilterProps) {
  const [value, setValue] = useParam(name);
  const [typed, setTyped] = useState<string>();
  const [focused, setFocused] = useState(false);
  const suggestions = useNames(focused && !autoKey).data?.[name] ?? [];
  const input = useRef<HTMLInputElement>(null);
  useKeys(autoKey ? { [autoKey]: () => input.current?.focus() } : {});
  function apply() {
    if (typed !== undefined) setValue(typed);
    setTyped(undefined);
  }
  useEffect(() => {
    if (typed === undefined) return;
    const timer = setTimeout(apply, TYPING_MS);
    return () => clearTimeout(timer);
  });
  function onKeyDown(event: KeyboardEvent) {
    if (event.nativeEvent.isComposing) return;
    if (event.key === "Enter") {
      apply();
      onEnter?.(event.shiftKey);
    } else if (event.key === "Escape" && autoKey) {
      // The browser would empty the box and stay in it, where no shortcut works.
      event.preventDefault();
      apply();
      input.current?.blur();
    }
  }
  return (
    <>
      <input
        list={`${name}-names`}
        onFocus={() => setFocused(true)}
        onBlur={() => setFocused(false)}
        onKeyDown={onKeyDown}
        ref={input}
        type="search"
        aria-label={label}
        placeholder={label}
        value={typed ?? value}
        onChange={(event) => setTyped(event.target.value)}
      />
      <datalist id={`${name}-names`}>
        {suggestions.map((suggestion) => (
          <option key={suggestion} value={suggestion} />
        ))}
      </datalist>
    </>
  );
}

function Choice({ name, label, options }: { name: string; label: string; options: Record<string, string> }) {
  const [value, setValue] = useParam(name);
  return (
    <select aria-label={label} value={value} onChange={(event) => setValue(event.target.value)}>
      {Object.entries(options).map(([option, text]) => (
        <option key={option} value={option}>
          {text}
        </option>
      ))}
    </select>
  );
}

type AuthorChoiceProps = { value: string; onChange: (author: string) => void; among?: string[] };

/** Chooses an author, by default `among` the store's. A store without named users has no need of it. */
export function AuthorChoice({ value, onChange, among }: AuthorChoiceProps) {
  const ofStore = useAuthors();
  const authors = new Set([...(among ?? ofStore), value].filter(Boolean));
  if (authors.size === 0) return null;
  return (
    <select
      className="author-choice"
      aria-label="Author"
      value={value}
      onChange={(event) => onChange(event.target.value)}
    >
      <option value="">Any author</option>
      {[...authors].map((author) => (
        <option key={author} value={author}>
          {author}
        </option>
      ))}
    </select>
  );
}

function AuthorFilter() {
  const [author, setAuthor] = useParam("author");
  return <AuthorChoice value={author} onChange={setAuthor} />;
}

export const SearchBox = ({ label, onEnter }: { label: string; onEnter?: OnEnter }) => (
  <div className="searchbox">
    <Search />
    <TextFilter name="q" label={label} autoKey="/" onEnter={onEnter} />
  </div>
);

export const Filters = () => (
  <search className="filters">
    <SearchBox label="Search prompts, replies and tools" />
    <TextFilter name="run" label="Run" />
    <TextFilter name="model" label="Model" />
    <TextFilter name="tool" label="Tool" />
    <AuthorFilter />
    <Choice name="state" label="State" options={{ "": "Any state", error: "Errors", incomplete: "Incomplete" }} />
    <Choice
      name="since"
      label="Time"
      options={{ "": "Any time", "1h": "Last hour", "1d": "Last day", "7d": "Last week", "30d": "Last 30 days" }}
    />
  </search>
);
