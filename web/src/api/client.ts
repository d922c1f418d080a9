import { answerFrom } from "../standalone/answers";
import { sharedRun } from "../standalone/data";
import { parseAnswer } from "./exactJson";
import { noteAnswer } from "./signIn";

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status?: number,
    readonly body?: unknown,
  ) {
    super(message);
  }
}

/** The request was aborted through its `signal`. */
export class CancelledError extends Error {}

type RequestOptions = { body?: unknown; key?: string; headers?: Record<string, string>; signal?: AbortSignal };

async function send(method: string, path: string, { body, key, headers, signal }: RequestOptions) {
  const response = await fetch(path, {
    method,
    signal,
    body: body === undefined ? undefined : JSON.stringify(body),
    headers: key ? { ...headers, authorization: `Bearer ${key}` } : headers,
  }).catch(() => {
    if (signal?.aborted) throw new CancelledError("Cancelled.");
    throw new ApiError("ForkMind is not answering. Start it again with `forkmind start`.");
  });
  noteAnswer(`${method} ${path}`, response.status);
  if (response.ok) return response;
  if (response.status === 401) throw new ApiError("Sign in, then try again.", 401);
  const value = await response.json().catch(() => undefined);
  throw new ApiError(
    value?.message ?? value?.error?.message ?? `ForkMind answered HTTP ${response.status}. See its log.`,
    response.status,
    value,
  );
}

export async function request<Result>(
  method: string,
  path: string,
  body?: unknown,
  key?: string,
  headers?: Record<string, string>,
): Promise<Result> {
  const response = await send(method, path, { body, key, headers });
  return response
    .text()
    .then(parseAnswer)
    .catch(() => undefined);
}

export async function post<Result>(path: string, options: RequestOptions): Promise<Result> {
  return (await send("POST", path, options)).text().then(parseAnswer);
}

/** Posts, and yields the events of the answer until it ends or breaks. ForkMind writes each on one line. */
export async function* events<Event>(path: string, options: RequestOptions): AsyncGenerator<Event> {
  const reader = (await send("POST", path, options)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const chunk = await reader?.read().catch(() => undefined);
    if (options.signal?.aborted) throw new CancelledError("Cancelled.");
    if (!chunk || chunk.done) return;
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data: ")) yield parseAnswer(line.slice("data: ".length));
  }
}

/** Saves an answer under the name that the server gives it. Unlike a link, this can report a refusal. */
export async function download(path: string) {
  const response = await send("GET", path, {});
  const link = document.createElement("a");
  link.download = /filename="(.+)"/.exec(response.headers.get("content-disposition") ?? "")?.[1] ?? "";
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  URL.revokeObjectURL(link.href);
}

/** Reads from the server, or in a shared page from the page itself. */
export async function get<Result>(path: string): Promise<Result> {
  if (!sharedRun) return request<Result>("GET", path);
  const answer = answerFrom(sharedRun, path);
  if (answer === undefined) throw new ApiError("This page holds one run, and that is not part of it.", 404);
  return answer as Result;
}

export const segment = encodeURIComponent;
