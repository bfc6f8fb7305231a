import { useQuery } from "@tanstack/react-query";
import { GitMerge } from "lucide-react";
import { answer, api, everyItem } from "../api/client";
import { cache, onKinds } from "../api/live";
import { useCommand } from "../api/queries";
import { Button } from "../parts/basics";
import { CARD_READS, ofCard } from "./actions";
import { diffQuery, type Take } from "./changes";

const READS = [...CARD_READS, "merges", "diff"];

export function Merge({ card, take }: { card: number; take?: Take }) {
  const queue = useQuery({
    queryKey: ["merges"],
    queryFn: () => everyItem((query) => answer(api.GET("/api/merges", { params: { query } }))),
    meta: onKinds("merge."),
  });
  const merge = useCommand(READS, () => {
    // What was looked at is what is merged: the server refuses if the card offers another commit by now.
    const commit = cache.getQueryData(diffQuery(card, take).queryKey)?.commit;
    return answer(api.POST("/api/cards/{card_id}/merge", { ...ofCard(card), body: { take, commit } }));
  });
  const withdraw = useCommand(READS, () => answer(api.DELETE("/api/cards/{card_id}/merge", ofCard(card))));
  return queue.data?.some((queued) => queued.card === card) ? (
    <Button onClick={() => withdraw.mutate()}>Withdraw the merge</Button>
  ) : (
    <Button kind="primary" disabled={merge.isPending} onClick={() => merge.mutate()}>
      <GitMerge /> Merge
    </Button>
  );
}
