import createClient, { type Client } from "openapi-fetch";

import { followServerClock } from "../ui/time";
import type { paths } from "./schema";
import type { Problem } from "./types";

export type Api = Client<paths>;

/** One call to the API, as a value: it can be sent, or written out as a curl command. */
export type Call<T> = (api: Api) => Promise<{ data?: T; error?: unknown; response: Response }>;

/** The server's refusal, or with status 0 the failure to reach it. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }

  /** A proxy's error page is no problem document. */
  static of(response: Response, body: unknown): ApiError {
    const detail = (body as Partial<Problem> | null | undefined)?.detail;
    return new ApiError(response.status, detail ?? `The server answered ${response.status}.`);
  }

  get isTransient(): boolean {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

const PATIENCE_MS = 12_000;
/** A request for logs is held until there are some. */
const PATIENCE_FOR_LOGS_MS = 25_000;

/** A server that is frozen, or a browser with no connection free, would otherwise hold a request without end. */
async function fetchInTime(request: Request): Promise<Response> {
  const late = new AbortController();
  const timer = setTimeout(
    () => late.abort(),
    new URL(request.url).pathname.endsWith("/logs") ? PATIENCE_FOR_LOGS_MS : PATIENCE_MS,
  );
  try {
    return await fetch(request, { signal: AbortSignal.any([request.signal, late.signal]) });
  } finally {
    clearTimeout(timer);
  }
}

/** Without a token, it is good only for signing in. */
export function connect(token?: string): Api {
  return createClient<paths>({
    baseUrl: location.origin,
    fetch: fetchInTime,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
  });
}

export async function send<T>(api: Api, call: Call<T>): Promise<T> {
  const reply = await call(api).catch(() => {
    throw new ApiError(0, "The server cannot be reached.");
  });
  followServerClock(reply.response);
  if (!reply.response.ok) throw ApiError.of(reply.response, reply.error);
  return reply.data as T;
}

export function asApiError(error: unknown): ApiError {
  return error instanceof ApiError ? error : new ApiError(0, "The server cannot be reached.");
}
