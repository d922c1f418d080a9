/** Answers the requests that the views make, from a shared page's own contents. Every list is one page. */
import type { Api } from "../api/types";
import type { SharedAttempt, SharedRun } from "./data";
import { hitsIn } from "./search";

const onePage = <Item>(items: Item[]) => ({ items, nextCursor: null });

/** A bare id means the attempt that the graph shows. */
function attemptAt(shared: SharedRun, ref: string) {
  const shown = shared.trees.flatMap((tree) => tree.nodes).find((node) => node.id === ref);
  return shared.attemptsByRef.get(shown?.ref ?? ref);
}

function surroundingsOf(shared: SharedRun, attempt: SharedAttempt): Api["Surroundings"] {
  const upwards = new Set([attempt]);
  for (const step of upwards) {
    const parent = shared.attemptsByRef.get(step.parent ?? "");
    if (parent) upwards.add(parent);
  }
  const path = [...upwards].map((step) => step.summary).reverse();
  const onPath = new Set(path.map((step) => step.id));
  const { run } = attempt.summary;
  const inRun = shared.attempts.filter(({ summary, tree }) => run && summary.run === run && tree === attempt.tree);
  return {
    path,
    restOfRun: inRun.map((step) => step.summary).filter((step) => !onPath.has(step.id)),
    source: shared.attemptsByRef.get(attempt.source ?? "")?.summary ?? null,
  };
}

/** What a server would answer to a GET of this path. It is undefined for what the page does not hold. */
export function answerFrom(shared: SharedRun, path: string): unknown {
  const [route = "", query] = path.split("?");
  const params = new URLSearchParams(query);
  const name = decodeURIComponent(route.split("/").at(-1) ?? "");
  const ref = params.get("ref") ?? name;
  const attempt = attemptAt(shared, ref);
  const answers: [RegExp, () => unknown][] = [
    [/^\/api\/runs\//, () => (name === shared.run.id ? shared.run : undefined)],
    [/^\/api\/run-details$/, () => shared.details],
    [/^\/api\/run-steps$/, () => onePage(shared.steps)],
    [/^\/api\/other-calls$/, () => onePage(shared.otherCalls)],
    [/^\/api\/other-calls\//, () => shared.otherCalls[Number(name) - 1]],
    [/^\/api\/explain$/, () => shared.explanation],
    [/^\/api\/offload-savings$/, () => shared.savings],
    [/^\/api\/files$/, () => (ref.startsWith("run:") ? shared.files : attempt?.files)],
    [/^\/api\/ui\/tree\//, () => shared.trees.find((tree) => tree.id === attempt?.tree)],
    [/^\/api\/ui\/inspection\//, () => attempt && shared.inspect(attempt)],
    [/^\/api\/ui\/surroundings\//, () => attempt && surroundingsOf(shared, attempt)],
    [/^\/api\/ui\/hits\//, () => hitsIn(shared, params.get("q") ?? "")],
    [/^\/api\/blame\/jobs$/, () => []],
    [/^\/api\/blame\/reports$/, () => shared.reports.filter((report) => report.node === attempt?.summary.id)],
    [/^\/api\/blame\/reports\//, () => shared.reports.find((report) => report.id === name)],
    [/^\/api\/node\/.+\/session$/, () => null],
  ];
  const [, answer] = answers.find(([pattern]) => pattern.test(route)) ?? [];
  return answer?.();
}
