import type { components } from "./schema.gen";

export type Api = components["schemas"];
export type Summary = Api["Summary"];
export type State = Summary["state"];
export type Page<Item> = { items: Item[]; nextCursor: string | null };
