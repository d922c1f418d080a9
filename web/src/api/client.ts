export class ApiError extends Error {
  constructor(
    message: string,
    readonly status?: number,
    readonly body?: unknown,
  ) {
    super(message);
  }
}

export async function request<Result>(
  method: string,
  path: string,
  body?: unknown,
  key?: string,
  headers?: Record<string, string>,
): Promise<Result> {
  const response = await fetch(path, {
    method,
    body: body === undefined ? undefined : JSON.stringify(body),
    headers: key ? { ...headers, authorization: `Bearer ${key}` } : headers,
  }).catch(() => {
    throw new ApiError("ForkMind is not answering. Start it again with `forkmind start`.");
  });
  const value = await response.json().catch(() => undefined);
  if (!response.ok) {
    throw new ApiError(
      value?.message ?? value?.error?.message ?? `ForkMind answered HTTP ${response.status}. See its log.`,
      response.status,
      value,
    );
  }
  return value;
}

export const get = <Result>(path: string) => request<Result>("GET", path);

export const segment = encodeURIComponent;
