import { type KeyboardEvent, type MouseEvent, useState } from "react";

/** Which of a row of equally wide steps the pointer or the keyboard is on. `onOpen` gets the place of a chosen one. */
export function useStepCursor(stepCount: number, onOpen: (place: number) => void) {
  const [wanted, setWanted] = useState<number>();
  const clamped = (place: number) => Math.max(0, Math.min(stepCount - 1, place));
  const place = clamped(wanted ?? Infinity);

  function placeUnder(event: MouseEvent) {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    return clamped(Math.floor((stepCount * (event.clientX - left)) / width));
  }

  function onKeyDown(event: KeyboardEvent) {
    if (event.metaKey || event.ctrlKey || event.altKey) return;
    if (event.key === "Enter") return onOpen(place);
    const leap = Math.ceil(stepCount / 10);
    const targets: Record<string, number> = {
      ArrowLeft: place - 1,
      ArrowRight: place + 1,
      PageUp: place - leap,
      PageDown: place + leap,
      Home: 0,
      End: stepCount - 1,
    };
    const target = targets[event.key];
    if (target === undefined) return;
    event.preventDefault();
    setWanted(clamped(target));
  }

  const handlers = {
    onKeyDown,
    onMouseMove: (event: MouseEvent) => setWanted(placeUnder(event)),
    onClick: (event: MouseEvent) => onOpen(placeUnder(event)),
  };
  return { place, handlers };
}
