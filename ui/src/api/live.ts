// Keeps what the page shows up to date. An event is only a hint to ask again, so no rule is repeated here.

import { onlineManager, type Query, QueryClient } from "@tanstack/react-query";
import { store } from "../lib/store";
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
  const rest = query.state.dataUpdatedAt + gap - Date.now();
  await new Promise((go) => setTimeout(go, rest));
  await Promise.allSettled([query.promise]);
  due.delete(query);
  const began = Date.now();
  await cache.invalidateQueries({ queryKey: query.queryKey, exact: true }, { cancelRefetch: false });
  took.set(query, Date.now() - began);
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
    new BroadcastChannel("news").onmessage = ({ data }) => hear(data);
    new SharedWorker(new URL("./worker.ts", import.meta.url)).port.postMessage(key);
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
