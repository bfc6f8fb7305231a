// What the parts of a card's view read.

import { keepPreviousData, queryOptions, useQuery } from "@tanstack/react-query";
import { answer, api, everyItem, type Schemas } from "../api/client";
import { onCard } from "../api/live";
import { BOARD_NEWS } from "../api/queries";

export type Card = Schemas["CardView"];
export type Take = Schemas["CardDiff"]["taken"];

export const CARD_READS = ["board", "card"];
export const ofCard = (card_id: number) => ({ params: { path: { card_id } } });

export const useCard = (id: number) =>
  useQuery({
    queryKey: ["card", id],
    queryFn: () => answer(api.GET("/api/cards/{card_id}", ofCard(id))),
    // Why a card waits depends on the others.
    meta: BOARD_NEWS,
  });

export const useEvents = (card: number) =>
  useQuery({
    queryKey: ["events", card],
    queryFn: () =>
      everyItem((page) => answer(api.GET("/api/events", { params: { query: { card, ...page } } }))),
    meta: onCard(card),
  });

export const diffQuery = (card_id: number, take?: Take, file?: string) =>
  queryOptions({
    queryKey: ["diff", card_id, take, file],
    queryFn: () =>
      answer(api.GET("/api/cards/{card_id}/diff", { params: { path: { card_id }, query: { take, file } } })),
    meta: onCard(card_id),
    placeholderData: keepPreviousData,
    refetchInterval: false,
  });
