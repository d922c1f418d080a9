/**
 * Refs that name attempts, and the links to them.
 *
 * A node is shared between runs, so its id alone does not say which reply is meant. Whatever opens or acts on a step
 * takes an `AttemptRef`, and a plain string does not compile there.
 */
import { segment } from "./client";
import type { Api } from "./types";

declare const namesAnAttempt: unique symbol;

/** `ID@N`: attempt N of a node. */
export type AttemptRef = string & { readonly [namesAnAttempt]: true };

/** The attempt of a result that has a `ref`, such as a row of a list or a search hit. */
export const refOf = (step: { ref: string }) => step.ref as AttemptRef;

/** A node's attempt with this number. */
export const refAt = (nodeId: string, number: number) => `${nodeId}@${number}` as AttemptRef;

/** The attempt whose reply a fetched node holds. */
export const shownRef = (node: Api["Node"]) => refAt(node.id, node.meta.number);

/** The page of one attempt. */
export const stepUrl = (ref: AttemptRef) => `/node/${segment(ref)}`;

/** The comparison of two attempts. */
export const compareStepsUrl = (a: AttemptRef, b: AttemptRef) => `/compare?a=${segment(a)}&b=${segment(b)}`;
