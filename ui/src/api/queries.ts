// What several views read.

import { useQuery } from "@tanstack/react-query";
import { answer, api, everyItem, type Schemas } from "./client";
import { onKinds } from "./live";

export const BOARD_NEWS = onKinds(
  "card.",
  "run.",
  "probe.",
  "agent.",
  "board.",
  "shift.",
  "runner.",
  "merge.",
  "pr.",
);

export const useViewer = () =>
  useQuery({
    queryKey: ["viewer"],
    queryFn: () => answer(api.GET("/api/viewer")),
    staleTime: Number.POSITIVE_INFINITY,
    refetchInterval: false,
  }).data;

export const useMayWrite = () => useViewer()?.read_only === false;
export const useIsOwner = () => useViewer()?.is_owner === true;

export const useStatus = () =>
  useQuery({ queryKey: ["status"], queryFn: () => answer(api.GET("/api/status")), refetchInterval: 10_000 });

export const useAgents = () =>
  useQuery({
    queryKey: ["agents"],
    queryFn: async () => (await answer(api.GET("/api/agents"))).items,
    meta: onKinds("agent.", "runner."),
  });

export const useChoices = () =>
  useQuery({
    queryKey: ["choices"],
    queryFn: () => answer(api.GET("/api/board/choices")),
    meta: onKinds("card.added", "card.edited"),
  });

export const useOptions = () => useChoices().data?.options ?? [];

export const RUNNERS = {
  queryKey: ["runners"],
  queryFn: () =>
    everyItem<Schemas["RunnerView"], string>((query) =>
      answer(api.GET("/api/runners", { params: { query } })),
    ),
  meta: onKinds("runner."),
};

export const useIsOffline = (runner: string | null) =>
  useQuery({
    ...RUNNERS,
    // Each badge would otherwise bring a timer of its own.
    refetchInterval: false,
    select: (all) => all.some(({ name, presence }) => name === runner && presence === "offline"),
  }).data;

export const useShift = () =>
  useQuery({
    queryKey: ["shift"],
    queryFn: () => answer(api.GET("/api/shift")),
    meta: onKinds("shift.", "run.ended"),
  });

export const useAlerts = ({ all }: { all: boolean }) =>
  useQuery({
    queryKey: ["alerts", all],
    queryFn: () =>
      everyItem((page) => answer(api.GET("/api/alerts", { params: { query: { all, ...page } } }))),
    meta: onKinds("alert.", "card.tripped"),
  });
