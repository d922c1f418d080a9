import { useSearchParams } from "wouter";
import { currentAddress } from "../api/address";

/** One query parameter, as state. */
export function useParam(name: string) {
  const [params, setParams] = useSearchParams();
  function set(value: string) {
    const next = new URLSearchParams(currentAddress().search);
    if (value) next.set(name, value);
    else next.delete(name);
    setParams(next, { replace: true });
  }
  return [params.get(name) ?? "", set] as const;
}
