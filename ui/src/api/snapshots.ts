// Git state for any number of badges: one request for all that appear together, and changes from the stream.

import { useQuery } from "@tanstack/react-query";
import { useEffect, useSyncExternalStore } from "react";
import { store } from "../lib/store";
import { answer, api, everyItem, type Schemas } from "./client";
import { connection, noticeListeners, onKinds } from "./live";
import { useIsOffline } from "./queries";

type Snapshot = Schemas["Snapshot"];

const GATHER = 20;
const LARGEST_BATCH = 1000;
/** The server follows a workspace closely for three minutes after it was asked about. */
const RENEW_EVERY = 60_000;

const known = new Map<number, Snapshot | Error>();
const changes = store(0);
const onScreen = new Map<number, number>();
const toAsk = new Set<number>();

function put(id: number, snapshot: Snapshot) {
  const before = known.get(id);
  if (!before || before instanceof Error || Date.parse(before.at) <= Date.parse(snapshot.at))
    known.set(id, snapshot);
}

function want(ids: Iterable<number>) {
  if (toAsk.size === 0) setTimeout(ask, GATHER);
  for (const id of ids) toAsk.add(id);
}

async function ask() {
  const wanted = [...toAsk].filter((id) => onScreen.has(id));
  toAsk.clear();
  while (wanted.length > 0 && connection.get()?.state === "live") {
    const ids = wanted.splice(0, LARGEST_BATCH);
    try {
      const { snapshots } = await answer(api.POST("/api/snapshots", { body: { ids } }));
      for (const [id, snapshot] of Object.entries(snapshots)) put(Number(id), snapshot);
    } catch (error) {
      for (const id of ids) known.set(id, error as Error);
    }
    changes.set(changes.get() + 1);
  }
}

const renew = () => document.hidden || want(onScreen.keys());
setInterval(renew, RENEW_EVERY);
document.addEventListener("visibilitychange", renew);
connection.subscribe(renew);
noticeListeners.add(({ kind, data }) => {
  if (kind !== "snapshot") return;
  const { id, snapshot } = data as { id: number; snapshot: Snapshot };
  put(id, snapshot);
  changes.set(changes.get() + 1);
});

const OUT_OF_REACH = new Error("Its runner is offline.");

/** Undefined while it is pending. What a runner said before it went offline is not shown as if it still held. */
export function useSnapshot(id: number | undefined, runner: string | null) {
  const isOffline = useIsOffline(runner);
  useEffect(() => {
    if (id === undefined) return;
    onScreen.set(id, (onScreen.get(id) ?? 0) + 1);
    want([id]);
    return () => {
      const others = (onScreen.get(id) ?? 1) - 1;
      if (others > 0) onScreen.set(id, others);
      else onScreen.delete(id);
    };
  }, [id]);
  const latest = useSyncExternalStore(changes.subscribe, () =>
    id === undefined ? undefined : known.get(id),
  );
  return isOffline ? OUT_OF_REACH : latest;
}

export const WORKSPACES = {
  queryKey: ["workspaces"],
  queryFn: () => everyItem((query) => answer(api.GET("/api/workspaces", { params: { query } }))),
  meta: onKinds("workspace."),
  // Each badge would otherwise bring a timer of its own.
  refetchInterval: false,
} as const;

/** Null if the card has no workspace, such as after a clean-up. */
export function useSnapshotOfCard(card: number, runner: string | null) {
  const { data: workspace, error } = useQuery({
    ...WORKSPACES,
    select: (all) => all.find((each) => each.card === card)?.id ?? null,
  });
  const snapshot = useSnapshot(workspace ?? undefined, runner);
  return workspace === null ? null : (snapshot ?? error ?? undefined);
}
