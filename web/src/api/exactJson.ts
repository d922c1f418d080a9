// Reading JSON without rounding its numbers. A number that is kept as its digits is written back by `JSON.stringify`.

declare global {
  interface JSON {
    rawJSON(text: string): unknown;
  }
}

function parseKeeping(text: string, isKept: (value: number, digits: string) => boolean) {
  return JSON.parse(text, (_name, value, context?: { source?: string }) => {
    const digits = context?.source;
    return typeof value === "number" && digits && isKept(value, digits) ? JSON.rawJSON(digits) : value;
  });
}

/** For what the user typed: every number is sent on as it was written, `1.0` included. */
export const parseTyped = (text: string): unknown => parseKeeping(text, (value, digits) => String(value) !== digits);

/** For what the server sent: numbers stay numbers, but for integers that are too large for one, such as a seed. */
export function parseAnswer(text: string) {
  if (!/[^.\d]\d{16}/.test(text)) return JSON.parse(text); // Several times faster.
  return parseKeeping(text, (value, digits) => !Number.isSafeInteger(value) && /^-?\d+$/.test(digits));
}
