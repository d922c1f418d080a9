/** The kinds of content that a request is made of, in the order that they are stacked and listed. */
import type { Api } from "../api/types";

export type PartKind = Api["Share"]["kind"];

export const PART_NAMES: Record<PartKind, string> = {
  system: "System prompt",
  tool: "Tool definitions",
  user: "User messages",
  assistant: "Replies and calls",
  reasoning: "Reasoning",
  result: "Tool results",
  media: "Images and files",
  other: "Other",
};

export const PART_KINDS = Object.keys(PART_NAMES) as PartKind[];
