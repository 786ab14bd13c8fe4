import createClient from "openapi-fetch";

import { quoted } from "../ui/text";
import type { Call } from "./client";
import type { paths } from "./schema";

/** Runs the call against a client that sends nothing, so the command cannot differ from the button. */
export async function asCurl(call: Call<unknown>): Promise<string> {
  const parts: string[] = [];
  const record = async (request: Request): Promise<Response> => {
    const body = await request.text();
    parts.push(`curl --fail-with-body -X ${request.method} ${quoted(request.url)}`);
    parts.push('-H "Authorization: Bearer $ROLLFARM_TOKEN"');
    for (const [name, value] of request.headers) parts.push(`-H ${quoted(`${name}: ${value}`)}`);
    if (body) parts.push(`--data-raw ${quoted(body)}`);
    return new Response(null, { status: 204 });
  };
  await call(createClient<paths>({ baseUrl: location.origin, fetch: record }));
  return parts.join(" \\\n  ");
}
