import { useEffect } from "react";

/** Shortcuts that hold wherever the user is not typing. */
export function useKeys(actions: Record<string, () => void>) {
  useEffect(() => {
    function act(event: KeyboardEvent) {
      const typing = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
      const action = actions[event.key];
      if (!action || typing || event.metaKey || event.ctrlKey || event.altKey) return;
      event.preventDefault();
      action();
    }
    window.addEventListener("keydown", act);
    return () => window.removeEventListener("keydown", act);
  });
}
