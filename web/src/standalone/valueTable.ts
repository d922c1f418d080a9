/** Reads JSON values out of the table that `forkmind/sharing/page/value_table.py` writes and describes. */

type Entry = ["object", number, ...number[]] | ["list", number, number] | ["empty"] | ["text", number];

/** A function from a place in the table to its value. Equal values are one object, so none may be changed. */
export function readerOf(table: unknown[]) {
  const known = new Map<number, unknown>();

  function itemsOf(place: number) {
    const lastFirst = [];
    for (let entry = table[place] as Entry; entry[0] === "list"; entry = table[entry[1]] as Entry) {
      lastFirst.push(read(entry[2]));
    }
    return lastFirst.reverse();
  }

  function build(place: number) {
    if (!Array.isArray(table[place])) return table[place];
    const entry = table[place] as Entry;
    if (entry[0] === "text") return itemsOf(entry[1]).join("");
    if (entry[0] !== "object") return itemsOf(place);
    const [, names, ...values] = entry;
    return Object.fromEntries(values.map((value, at) => [read<string[]>(names)[at], read(value)]));
  }

  function read<Value>(place: number): Value {
    if (!known.has(place)) known.set(place, build(place));
    return known.get(place) as Value;
  }
  return read;
}
