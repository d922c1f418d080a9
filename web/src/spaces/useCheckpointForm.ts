// A session's unsaved checkpoint, with every version that a draft or a fresh start has replaced.

import { useDraft } from "../components/drafts";
import type { Form } from "./fields";

/** Null stands for an untouched form, which follows its session. */
type Versions = { forms: (Form | null)[]; shown: number };

const UNTOUCHED: Versions = { forms: [null], shown: 0 };

export function useCheckpointForm(sessionId: string, untouched: Form) {
  const [{ forms, shown }, setVersions, clear] = useDraft(`checkpoint/${sessionId}`, UNTOUCHED);
  const edit = (form: Form) => setVersions({ forms: forms.map((kept, at) => (at === shown ? form : kept)), shown });
  function replace(form: Form | null) {
    setVersions((before) => {
      const next = before.shown + 1;
      return { forms: [...before.forms.slice(0, next), form, ...before.forms.slice(next)], shown: next };
    });
  }
  return {
    form: forms[shown] ?? untouched,
    isEdited: Boolean(forms[shown]),
    canUndo: shown > 0,
    canRedo: shown < forms.length - 1,
    edit,
    replace,
    undo: () => setVersions({ forms, shown: shown - 1 }),
    redo: () => setVersions({ forms, shown: shown + 1 }),
    clear,
  };
}
