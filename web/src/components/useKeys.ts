import { useEffect } from "react";

/** Shortcuts that hold wherever the user is not typing, and no dialog is open. */
export function useKeys(actions: Record<string, () => void>) {
  useEffect(() => {
    function act(event: KeyboardEvent) {
      const typing =
        event.target instanceof Element && event.target.closest("input:not([type=checkbox]), textarea, select");
      const isCovered = document.querySelector("dialog[open]") !== null;
      const action = actions[event.key];
      if (!action || typing || isCovered || event.metaKey || event.ctrlKey || event.altKey) return;
      event.preventDefault();
      action();
    }
    window.addEventListener("keydown", act);
    return () => window.removeEventListener("keydown", act);
  });
}
