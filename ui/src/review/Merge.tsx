import { useQuery } from "@tanstack/react-query";
import { GitMerge } from "lucide-react";
import { useState } from "react";
import { useChange } from "../api/changes";
import { ApiError, answer, api } from "../api/client";
import { CARD_READS, type Card, ofCard } from "../card/queries";
import type { Comments } from "../diff/comments";
import { type Compared, diffQuery } from "../diff/queries";
import { useDraft } from "../forms/draft";
import { Field } from "../forms/Field";
import { Form } from "../forms/Form";
import { useKeys } from "../lib/keys";
import { useIsPhone } from "../lib/screen";
import { useKept } from "../lib/store";
import { Button } from "../parts/controls";
import { Modal } from "../parts/overlays";
import { ask } from "../parts/questions";
import { toast } from "../parts/Toasts";
import { useQueue } from "./queries";

const READS = [...CARD_READS, "diff"];
/** By the branch: a new board on the same port gives the same ids to other cards. */
const wishesKey = ({ branch }: Work) => `merge of ${branch}`;

type Work = Pick<Card, "branch">;
/** What the user has set for a card's merge, such as another message than the one that it proposes. */
type Wishes = { message?: string; no_verify?: boolean };

export const useWishes = (card: Work) => useKept<Wishes>(wishesKey(card), {});

export function wishesFor(card: Work): Wishes {
  const { message, no_verify }: Wishes = JSON.parse(localStorage.getItem(wishesKey(card)) ?? "{}");
  return { message: message?.trim() || undefined, no_verify };
}

type Props = {
  card: Card;
  compared: Compared;
  isDiffShown: boolean;
  onCompare: (compared: Compared) => void;
  comments: Comments;
  onQueued: () => void;
};

export function Merge({ card, compared, isDiffShown, onCompare, comments, onQueued }: Props) {
  const isQueued = useQueue().data?.some((queued) => queued.card === card.id);
  const [needsBranch, setNeedsBranch] = useState(false);
  const isPhone = useIsPhone();
  // What was looked at is what is merged: the server refuses if the card offers another commit by now.
  const seen = useQuery({ ...diffQuery(card.id, compared), enabled: false, placeholderData: undefined });
  const flags = card.evidence?.accepted ? [] : (card.evidence?.flags ?? []);
  const enqueue = async (into?: string) => {
    // Only flags that were on screen are accepted.
    const commit = (compared.resolution ? undefined : seen.data?.commit) ?? card.evidence?.commit;
    const body = {
      take: compared.take,
      commit,
      into,
      accept: flags.length > 0 && commit === card.evidence?.commit,
      ...wishesFor(card),
    };
    await answer(api.POST("/api/cards/{card_id}/merge", { ...ofCard(card.id), body }));
    onQueued();
  };
  const merge = useChange(READS, () => enqueue(), {
    onError(error) {
      if (error instanceof ApiError && error.problem.code === "no_target") setNeedsBranch(true);
      else toast({ text: error, tone: "bad" });
    },
  });

  function begin(isByKey: boolean) {
    // A diff is only read again while it is shown.
    if (!isDiffShown && !compared.resolution && seen.data && seen.data.commit !== card.evidence?.commit)
      return ask({
        title: "It has changed since you read its diff",
        body: "Look at the new commit before you merge it.",
        answers: [{ label: "Show the diff", kind: "primary", act: () => onCompare(compared) }],
      });
    if (seen.data?.taken === "best" && seen.data.best?.run === null)
      return ask({
        title: "No run scored better than the base",
        body: "So there is no best commit to merge. Its work is in the latest one.",
        answers: [
          { label: "Show the latest commit", kind: "primary", act: () => onCompare({ take: "latest" }) },
        ],
      });
    const doubts = [
      !comments.isEmpty && "What you wrote has not been sent, and is not in the merge. It stays on the card.",
      ...(isByKey || isPhone ? flags.map(({ detail }) => detail.split("\n")[0]) : []),
    ].filter((doubt) => doubt !== false);
    if (doubts.length === 0) return merge.mutate();
    ask({
      title: `Merge card ${card.id}?`,
      body: doubts.map((doubt) => <p key={doubt}>{doubt}</p>),
      answers: [{ label: "Merge all the same", kind: "danger", act: merge.mutate }],
    });
  }
  const isOff = merge.isPending || seen.isLoading || isQueued;
  useKeys({ m: !isOff && (() => begin(true)) }, { repeats: false });

  return (
    <>
      <Button kind="primary" disabled={isOff} onClick={() => begin(false)}>
        <GitMerge />{" "}
        {isQueued ? "Queued" : flags.length > 0 && !isPhone ? "Accept its flags and merge" : "Merge"}
      </Button>
      {needsBranch && <MergeInto base={card.base} enqueue={enqueue} onClose={() => setNeedsBranch(false)} />}
    </>
  );
}

type IntoProps = { base: string | null; enqueue: (into: string) => Promise<void>; onClose: () => void };

function MergeInto({ base, enqueue, onClose }: IntoProps) {
  const draft = useDraft();
  const merge = useChange(READS, () => enqueue(draft.changes<{ into: string }>().into));
  return (
    <Modal title="Merge into which branch?" onClose={onClose}>
      <Form draft={draft} change={merge} verb="Merge" onDone={onClose}>
        <Field name="into" label="Branch" required help={`Its base, ${base}, is not a local branch.`} />
      </Form>
    </Modal>
  );
}
