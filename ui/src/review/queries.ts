import { useQuery } from "@tanstack/react-query";
import { answer, api, everyItem, type Schemas } from "../api/client";
import { onCard, onKinds } from "../api/live";
import { BOARD_NEWS } from "../api/queries";
import type { Card } from "../card/queries";
import { type Compared, diffQuery } from "../diff/queries";

export type Tile = Schemas["Tile"];

const MAX_SHOWN = 200;
const WAITING: Schemas["State"][] = ["asking", "tripped", "review"];

export const GROUPS = {
  attention: "Questions and trips",
  ready: "Ready to merge",
  look: "Needs a look",
  unchecked: "Unchecked",
};
export type Group = keyof typeof GROUPS;

export const useQueue = (enabled = true) =>
  useQuery({
    queryKey: ["merges"],
    queryFn: () => everyItem((query) => answer(api.GET("/api/merges", { params: { query } }))),
    meta: onKinds("merge.", "card.moved"),
    enabled,
  });

const groupOf = ({ state, evidence }: Tile): Group =>
  state === "review" ? (evidence?.triage ?? "unchecked") : "attention";

/** The cards that wait for a person, in the order in which to take them. Those in the merge queue do not. */
export function useInbox(enabled = true) {
  const query = { state: WAITING, attention: MAX_SHOWN, review: MAX_SHOWN };
  const board = useQuery({
    queryKey: ["board", query],
    queryFn: () => answer(api.GET("/api/board", { params: { query } })),
    meta: BOARD_NEWS,
    enabled,
  });
  const queue = useQueue(enabled);
  const all = board.data?.columns.flatMap((column) => column.cards) ?? [];
  const waiting = all
    .filter(({ id }) => !queue.data?.some(({ card }) => card === id))
    .sort((a, b) => a.id - b.id);
  const groups = (Object.keys(GROUPS) as Group[]).map((name) => ({
    name,
    cards: waiting.filter((card) => groupOf(card) === name),
  }));
  const leftOut = (board.data?.columns.reduce((sum, { total }) => sum + total, 0) ?? 0) - all.length;
  return { board, queue, all, groups, leftOut, order: groups.flatMap(({ cards }) => cards) };
}

export function useWaitingCount() {
  const query = { state: WAITING, attention: 1, review: 1 };
  return useQuery({
    queryKey: ["board", query],
    queryFn: () => answer(api.GET("/api/board", { params: { query } })),
    select: ({ columns }) => columns.reduce((sum, { total }) => sum + total, 0),
    meta: onKinds("card.moved"),
  }).data;
}

/** The card, with the evidence for the commit whose diff was chosen. Merging accepts the flags of that one. */
export function useAsShown(card: Card, compared: Compared): Card {
  const shown = useQuery({
    ...diffQuery(card.id, compared),
    enabled: false,
    placeholderData: undefined,
  }).data;
  const commit = compared.take && !compared.resolution ? shown?.commit : card.evidence?.commit;
  const isOther = commit !== card.evidence?.commit;
  const other = useQuery({
    queryKey: ["card", card.id, commit],
    queryFn: () =>
      answer(
        api.GET("/api/board/cards/{card_id}/evidence", {
          params: { path: { card_id: card.id }, query: { commit: commit ?? "" } },
        }),
      ),
    meta: onCard(card.id),
    enabled: isOther && commit !== undefined,
  });
  return isOther ? { ...card, evidence: other.data ?? null } : card;
}
