// Follows the server's event stream. EventSource would do, but it can neither send the key nor see a ping.

import { KEY_HEADER } from "./key";

/** The server pings every 5 seconds. */
const SILENCE = 12_000;
const RETRY = 500;

export type Connection = { state: "live" } | { state: "lost"; since: number } | { state: "refused" };
export type Notice = { kind: string; data: unknown };
/** Of an event, only what tells which readings it outdates. */
export type Hint = { kind: string; card: number | null };
export type News = { connection: Connection } | { events: Hint[]; notices: Notice[] };

export async function follow(key: string, tell: (news: News) => void, stop: AbortSignal): Promise<void> {
  let heard = Date.now();
  while (!stop.aborted) {
    const silent = new AbortController();
    let timer = setTimeout(() => silent.abort(), SILENCE);
    try {
      const signal = AbortSignal.any([stop, silent.signal]);
      const response = await fetch("/api/stream", {
        headers: { [KEY_HEADER]: key },
        signal,
        cache: "no-store",
      });
      if (response.status === 401) return tell({ connection: { state: "refused" } });
      if (!response.ok || !response.body) throw new Error(response.statusText);
      heard = Date.now();
      tell({ connection: { state: "live" } });
      for await (const messages of batches(response.body)) {
        heard = Date.now();
        clearTimeout(timer);
        timer = setTimeout(() => silent.abort(), SILENCE);
        tell(parse(messages));
      }
    } catch {
      if (!stop.aborted) tell({ connection: { state: "lost", since: heard } });
    } finally {
      clearTimeout(timer);
    }
    await new Promise((go) => setTimeout(go, RETRY));
  }
}

async function* batches(body: NonNullable<Response["body"]>): AsyncGenerator<string[]> {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const messages = (rest + part.value.replaceAll("\r", "")).split("\n\n");
    rest = messages.pop() ?? "";
    yield messages;
  }
}

function parse(messages: string[]): News {
  const events: Hint[] = [];
  const notices: Notice[] = [];
  for (const message of messages) {
    const lines = message.split("\n");
    const field = (name: string) => lines.find((line) => line.startsWith(name))?.slice(name.length);
    const [kind, json] = [field("event: "), field("data: ")];
    if (json === undefined) continue;
    const data = JSON.parse(json);
    if (kind) notices.push({ kind, data });
    else events.push({ kind: data.kind, card: data.card });
  }
  return { events, notices };
}
