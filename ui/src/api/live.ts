// Keeps what the page shows up to date. An event is only a hint to ask again, so no rule is repeated here.

import { onlineManager, type Query, QueryClient } from "@tanstack/react-query";
import { store } from "../lib/store";
import { answering, NoAnswer } from "./client";
import { type Connection, follow, type Hint, type News, type Notice } from "./stream";

declare module "@tanstack/react-query" {
  interface Register {
    queryMeta: { outdatedBy: (event: Hint) => boolean };
  }
}

/** The least time between two readings of one thing, however busy the board is. */
const GAP = { visible: 400, hidden: 10_000 };
/** After a slow reading, the server is given this many times as long for other work. */
const COURTESY = 4;

export const cache = new QueryClient({
  defaultOptions: {
    queries: { retry: false, staleTime: 5000, refetchInterval: 30_000 },
    mutations: { networkMode: "always" },
  },
});
export const connection = store<Connection | undefined>(undefined);
export const useIsLive = () => connection.use()?.state === "live";
export const noticeListeners = new Set<(notice: Notice) => void>();

export const onKinds = (...prefixes: string[]) => ({
  outdatedBy: (event: Hint) => prefixes.some((prefix) => event.kind.startsWith(prefix)),
});
export const onCard = (card: number) => ({ outdatedBy: (event: Hint) => event.card === card });

const due = new Set<Query>();
const took = new WeakMap<Query, number>();

async function refresh(query: Query) {
  if (due.has(query)) return;
  due.add(query);
  // A reading under way may have begun before the event.
  await Promise.allSettled([query.promise]);
  const gap = Math.max(GAP[document.visibilityState], COURTESY * Math.min(took.get(query) ?? 0, 2000));
  // Timers take 32 bits, so the very negative rest of a query without data could become weeks.
  const rest = Math.max(0, query.state.dataUpdatedAt + gap - Date.now());
  await new Promise((go) => setTimeout(go, rest));
  await Promise.allSettled([query.promise]);
  due.delete(query);
  const began = Date.now();
  await cache.invalidateQueries({ queryKey: query.queryKey, exact: true }, { cancelRefetch: false });
  took.set(query, Date.now() - began);
}

answering.subscribe(() => {
  const unanswered = cache
    .getQueryCache()
    .findAll({ predicate: ({ state }) => state.error instanceof NoAnswer });
  if (answering.get()) unanswered.forEach(refresh);
});

/** Until when all that is on screen was true, given the last sign of the stream. */
export function trueUntil(heard: number): number {
  const behind = cache
    .getQueryCache()
    .findAll({ type: "active" })
    .filter((query) => query.meta && query.state.data !== undefined)
    .filter((query) => query.state.isInvalidated || query.state.error || due.has(query));
  return Math.min(heard, ...behind.map(({ state }) => state.dataUpdatedAt));
}

function hear(news: News) {
  const queries = cache.getQueryCache().getAll();
  if ("connection" in news) {
    connection.set(news.connection);
    onlineManager.setOnline(news.connection.state === "live");
    // Anything may have happened while no stream was open.
    if (news.connection.state === "live") queries.forEach(refresh);
    return;
  }
  for (const query of queries) if (query.meta && news.events.some(query.meta.outdatedBy)) refresh(query);
  for (const notice of news.notices) for (const listener of noticeListeners) listener(notice);
}

export function connect(key: string) {
  // Only the stream knows whether the server is there: a machine without a network still reaches its own.
  onlineManager.setEventListener(() => undefined);
  if (typeof SharedWorker === "function") {
    const { port } = new SharedWorker(new URL("./worker.ts", import.meta.url));
    port.onmessage = ({ data }) => hear(data);
    port.postMessage(key);
    return;
  }
  // Where tabs cannot share a stream, only those in view hold one.
  let stop = new AbortController();
  const followInView = () => {
    stop.abort();
    stop = new AbortController();
    if (!document.hidden) follow(key, hear, stop.signal);
  };
  document.addEventListener("visibilitychange", followInView);
  followInView();
}
