import { keepPreviousData, queryOptions } from "@tanstack/react-query";
import { answer, api, type Schemas } from "../api/client";
import { onCard } from "../api/live";

export type CardDiff = Schemas["CardDiff"];
export type File = Schemas["FileDiff"];
export type Line = Schemas["DiffLine"];
/** Which of a card's commits is shown, and against what. */
export type Compared = { take?: CardDiff["taken"]; since_review?: boolean; resolution?: boolean };

const read = (card_id: number, query: Compared & { file?: string }) =>
  answer(api.GET("/api/cards/{card_id}/diff", { params: { path: { card_id }, query } }));

export const diffQuery = (card: number, compared: Compared) =>
  queryOptions({
    queryKey: ["diff", card, compared],
    queryFn: () => read(card, compared),
    meta: onCard(card),
    placeholderData: keepPreviousData,
    refetchInterval: false,
  });

/** The key names the commits, so these never go stale. */
const ONCE = { staleTime: Number.POSITIVE_INFINITY, refetchInterval: false, gcTime: 30_000 } as const;

export const largeFileQuery = ({ card, since, commit }: CardDiff, compared: Compared, file: string) =>
  queryOptions({
    ...ONCE,
    queryKey: ["large file", card, since, commit, file],
    queryFn: () => read(card, { ...compared, file }),
  });

function content({ card, commit }: CardDiff, compared: Compared, file: string, side: "old" | "new") {
  const params = { path: { card_id: card }, query: { ...compared, commit, file, side } };
  return answer(api.GET("/api/cards/{card_id}/diff/content", { params, parseAs: "blob" }));
}

export const linesQuery = (diff: CardDiff, compared: Compared, file: string) =>
  queryOptions({
    ...ONCE,
    queryKey: ["lines", diff.commit, file],
    queryFn: async () =>
      (await (await content(diff, compared, file, "new")).text()).replace(/\n$/, "").split("\n"),
  });

/** As a data URL, since an `<img>` cannot send the page's key. */
export const imageQuery = (
  diff: CardDiff,
  compared: Compared,
  file: string,
  side: "old" | "new",
  type: string,
) =>
  queryOptions({
    ...ONCE,
    queryKey: ["image", diff.since, diff.commit, file, side],
    queryFn: async () => {
      const reader = new FileReader();
      reader.readAsDataURL(new Blob([await content(diff, compared, file, side)], { type }));
      await new Promise((done) => reader.addEventListener("loadend", done));
      return String(reader.result);
    },
  });
