// What the parts of a card's view read.

import { queryOptions, useQuery } from "@tanstack/react-query";
import { answer, api, everyItem, type Schemas } from "../api/client";
import { onCard, onKinds } from "../api/live";
import { BOARD_NEWS } from "../api/queries";

export type Card = Schemas["CardView"];

export const CARD_READS = ["board", "card", "context", "merges"];
export const ofCard = (card_id: number) => ({ params: { path: { card_id } } });

export const cardQuery = (id: number) =>
  queryOptions({
    queryKey: ["card", id],
    queryFn: () => answer(api.GET("/api/cards/{card_id}", ofCard(id))),
    // Why a card waits depends on the others.
    meta: BOARD_NEWS,
  });

export const useCardContext = (id: number) =>
  useQuery({
    queryKey: ["context", id],
    queryFn: () => answer(api.GET("/api/board/cards/{card_id}", ofCard(id))),
    meta: onKinds("card.", "run."),
  });

export const useEvents = (card: number) =>
  useQuery({
    queryKey: ["events", card],
    queryFn: () =>
      everyItem((page) => answer(api.GET("/api/events", { params: { query: { card, ...page } } }))),
    meta: onCard(card),
  });
