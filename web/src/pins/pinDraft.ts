// What has been typed into the pin form of one attempt.

import type { AttemptRef } from "../api/refs";
import { keepDraft, readDraft, useDraftFields } from "../components/drafts";
import type { Texts } from "./assertions";
import type { Pin } from "./hooks";

const nameOf = (ref: AttemptRef) => `pin/${ref}`;

export const usePinDraft = (ref: AttemptRef) => useDraftFields(nameOf(ref));

/** Makes an attempt's form start from a test. `steps` is the length of the route that it will pin. */
export function startFromTest(ref: AttemptRef, pin: Pin, steps: number) {
  keepDraft(nameOf(ref), { ...readDraft<Texts>(nameOf(ref)), name: pin.name, kind: pin.kind, steps: String(steps) });
}
