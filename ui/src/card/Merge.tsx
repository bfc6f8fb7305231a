import { useQuery } from "@tanstack/react-query";
import { GitMerge } from "lucide-react";
import { useCommand } from "../api/changes";
import { answer, api, everyItem } from "../api/client";
import { onKinds } from "../api/live";
import { Button } from "../parts/controls";
import { CARD_READS, diffQuery, ofCard, type Take } from "./queries";

const READS = [...CARD_READS, "merges", "diff"];

export function Merge({ card, take, accept }: { card: number; take?: Take; accept: boolean }) {
  const queue = useQuery({
    queryKey: ["merges"],
    queryFn: () => everyItem((query) => answer(api.GET("/api/merges", { params: { query } }))),
    meta: onKinds("merge."),
  });
  // What was looked at is what is merged: the server refuses if the card offers another commit by now.
  const seen = useQuery({ ...diffQuery(card, take), enabled: false, placeholderData: undefined });
  const merge = useCommand(READS, () =>
    answer(
      api.POST("/api/cards/{card_id}/merge", {
        ...ofCard(card),
        body: { take, commit: seen.data?.commit, accept },
      }),
    ),
  );
  const withdraw = useCommand(READS, () => answer(api.DELETE("/api/cards/{card_id}/merge", ofCard(card))));
  return queue.data?.some((queued) => queued.card === card) ? (
    <Button onClick={() => withdraw.mutate()}>Withdraw the merge</Button>
  ) : (
    <Button kind="primary" disabled={merge.isPending || seen.isLoading} onClick={() => merge.mutate()}>
      <GitMerge /> {accept ? "Accept its flags and merge" : "Merge"}
    </Button>
  );
}
