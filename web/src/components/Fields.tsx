import type { ComponentProps, ReactNode } from "react";
import { useDemo, useHealth } from "../api/hooks";

type Labelled<Tag extends "input" | "textarea" | "select"> = ComponentProps<Tag> & { label: ReactNode };

export const Input = ({ label, ...rest }: Labelled<"input">) => (
  <label className="field">
    {label}
    <input autoComplete="off" {...rest} />
  </label>
);

export const TextArea = ({ label, ...rest }: Labelled<"textarea">) => (
  <label className="field">
    {label}
    <textarea rows={2} {...rest} />
  </label>
);

export const Select = ({ label, ...rest }: Labelled<"select">) => (
  <label className="field">
    {label}
    <select {...rest} />
  </label>
);

export const Checkbox = ({ label, ...rest }: Labelled<"input">) => (
  <label className="row">
    <input type="checkbox" {...rest} /> {label}
  </label>
);

/** `unset` says what choosing no provider means. */
export function ProviderSelect({ unset, ...rest }: Labelled<"select"> & { unset: string }) {
  const providers = useHealth().data?.providers ?? [];
  const ollamaModel = useDemo().data?.ollamaModel;
  return (
    <Select {...rest}>
      <option value="">{unset}</option>
      {providers.map((name) => (
        <option key={name} value={name}>
          {name === "ollama" && ollamaModel ? "ollama (running here)" : name}
        </option>
      ))}
    </Select>
  );
}

export const KeyInput = (props: Omit<Labelled<"input">, "label"> & { label?: string }) => (
  <Input label="Key, kept in memory only" type="password" placeholder="From the server's environment" {...props} />
);
