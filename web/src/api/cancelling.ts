// A long request that the user can cancel.
//
//   const drafting = useCancellable((asked: Asked, signal) => post<Draft>(path, { body: asked, key, signal }));
//   <button onClick={drafting.cancel}>Cancel</button>
//
// Cancelling closes the connection. The route must then stop its work, as those that use server/cancelling.py do.

import { useRef } from "react";
import { CancelledError } from "./client";
import { useChange } from "./hooks";

/** Like `useChange`. After `cancel`, `isCancelled` is true and there is no `error`. Leaving the view does not cancel. */
export function useCancellable<Input, Result>(change: (input: Input, signal: AbortSignal) => Promise<Result>) {
  const controller = useRef<AbortController>(null);
  const mutation = useChange((input: Input) => {
    controller.current = new AbortController();
    return change(input, controller.current.signal);
  });
  const isCancelled = mutation.error instanceof CancelledError;
  const cancel = () => controller.current?.abort();
  return { ...mutation, error: isCancelled ? null : mutation.error, isCancelled, cancel };
}
