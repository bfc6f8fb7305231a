import createClient from "openapi-fetch";
import { store } from "../lib/store";
import { KEY_HEADER, storedKey } from "./key";
import type { components, paths } from "./schema";

export type Schemas = components["schemas"];

/** With the stream, that makes three connections. */
const AT_ONCE = 2;
const READ_PATIENCE = 60_000;

export class ApiError extends Error {
  constructor(readonly problem: Schemas["Problem"]) {
    super(problem.detail);
  }
}

export class NoAnswer extends Error {}

/** Whether the latest request got an answer. */
export const answering = store(true);

let free = AT_ONCE;
const waiting: (() => void)[] = [];

async function inTurn(request: Request): Promise<Response> {
  const reads = request.method === "GET" || request.url.endsWith("/api/snapshots");
  if (free > 0) free--;
  // What a person asked for goes ahead of what the page reads by itself.
  else await new Promise<void>((start) => (reads ? waiting.push(start) : waiting.unshift(start)));
  try {
    request.headers.set(KEY_HEADER, storedKey() ?? "");
    const response = await fetch(request, reads ? { signal: AbortSignal.timeout(READ_PATIENCE) } : {});
    // The connection is busy until the body has been read.
    const body = await response.arrayBuffer();
    answering.set(true);
    return new Response(body, response);
  } catch (cause) {
    answering.set(false);
    throw new NoAnswer("The server does not answer.", { cause });
  } finally {
    const next = waiting.shift();
    if (next) next();
    else free++;
  }
}

export const api = createClient<paths>({ fetch: inTurn });

/** The body of a good answer; any other is thrown. */
export async function answer<T>(
  asked: Promise<{ data?: T; error?: unknown; response: Response }>,
): Promise<T> {
  const { data, error, response } = await asked;
  if (response.ok) return data as T;
  if (error instanceof Object && "detail" in error) throw new ApiError(error as Schemas["Problem"]);
  throw new Error(`The server answered with status ${response.status}.`);
}

/** Every item of a list, page by page. */
export async function everyItem<T, Cursor = number>(
  page: (query: { limit: number; after?: Cursor }) => Promise<{ items: T[]; next: Cursor | null }>,
): Promise<T[]> {
  const items: T[] = [];
  let after: Cursor | undefined;
  do {
    const found = await page({ limit: 1000, after });
    items.push(...found.items);
    after = found.next ?? undefined;
  } while (after !== undefined);
  return items;
}
