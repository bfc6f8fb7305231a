// What several views read.

import { type UseMutationOptions, useMutation, useQuery } from "@tanstack/react-query";
import { toast } from "../parts/Toasts";
import { answer, api, everyItem, type Schemas } from "./client";
import { cache, onKinds } from "./live";

export const BOARD_NEWS = onKinds(
  "card.",
  "run.",
  "probe.",
  "agent.",
  "board.",
  "shift.",
  "runner.",
  "merge.",
);

export const useViewer = () =>
  useQuery({
    queryKey: ["viewer"],
    queryFn: () => answer(api.GET("/api/viewer")),
    staleTime: Number.POSITIVE_INFINITY,
    refetchInterval: false,
  }).data;

export const useMayWrite = () => useViewer()?.read_only === false;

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
    meta: onKinds("card.added"),
  });

export const RUNNERS = {
  queryKey: ["runners"],
  queryFn: () =>
    everyItem<Schemas["RunnerView"], string>((query) =>
      answer(api.GET("/api/runners", { params: { query } })),
    ),
  meta: onKinds("runner."),
};

export const useShift = () =>
  useQuery({
    queryKey: ["shift"],
    queryFn: () => answer(api.GET("/api/shift")),
    meta: onKinds("shift.", "run.ended"),
  });

/** A change, after which `reads` are read again at once. A form shows its refusal; see `useCommand` otherwise. */
export function useChange<Given = void, Answer = unknown>(
  reads: string[],
  change: (given: Given) => Promise<Answer>,
  options?: UseMutationOptions<Answer, Error, Given>,
) {
  return useMutation({
    mutationFn: change,
    onSettled: () => {
      for (const name of reads) cache.invalidateQueries({ queryKey: [name] });
    },
    ...options,
  });
}

/** A change made by a button, whose refusal is shown as a toast. */
export const useCommand = <Given = void, Answer = unknown>(
  reads: string[],
  change: (given: Given) => Promise<Answer>,
) => useChange(reads, change, { onError: (error) => toast({ text: error.message, tone: "bad" }) });
