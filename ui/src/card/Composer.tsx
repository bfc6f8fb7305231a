import { X } from "lucide-react";
import { type ReactNode, useEffect, useRef } from "react";
import { useChange } from "../api/changes";
import { answer, api } from "../api/client";
import { addCardWith } from "../board/AddCard";
import { type Comments, followUp } from "../diff/comments";
import type { Compared } from "../diff/queries";
import { plural } from "../lib/format";
import { sendOnEnter, useKeys } from "../lib/keys";
import { useRoute } from "../lib/route";
import { Button } from "../parts/controls";
import { Failure } from "../parts/Loaded";
import { toast } from "../parts/Toasts";
import { withoutFlags } from "../text/Message";
import { CARD_READS, type Card, ofCard } from "./queries";

type Props = { card: Card; comments: Comments };
type Sending = { take: Compared["take"]; onHandled: () => void; children: ReactNode };

/** `children` take the place of Send while nothing is typed. */
export function Composer({ card, take, comments, onHandled, children }: Props & Sending) {
  const { words, setWords, written } = comments;
  const field = useRef<HTMLTextAreaElement>(null);
  const focus = () => field.current?.focus();
  useKeys({ f: focus, s: focus });
  const wantsToWrite = useRoute().query.has("write");
  useEffect(() => void (wantsToWrite && field.current?.focus()), [wantsToWrite]);
  const say = useChange(CARD_READS, async (now: boolean) => {
    const { delivery } = await comments.send(take, (text) =>
      answer(api.POST("/api/cards/{card_id}/say", { ...ofCard(card.id), body: { text, now } })),
    );
    toast({ text: withoutFlags(`Sent to card ${card.id}. ${delivery}`, []) });
    if (card.state === "asking" || card.state === "review") onHandled();
  });
  const isAnswer = card.state === "asking";
  const isWorking = card.agent && (card.state === "running" || card.state === "starting");
  const cannotSend = comments.isEmpty || say.isPending;

  return (
    <form
      className="composer"
      onSubmit={(event) => {
        event.preventDefault();
        if (!cannotSend) say.mutate(false);
      }}
    >
      <Failure error={say.error} />
      <Chips comments={comments} />
      <div className="row">
        <textarea
          ref={field}
          rows={1}
          aria-label={isAnswer ? "Answer" : "Follow-up"}
          placeholder={
            isAnswer ? "Answer the agent…" : card.state === "review" ? "Send it back…" : "Write a follow-up…"
          }
          value={words}
          onChange={(event) => setWords(event.target.value)}
          onKeyDown={(event) => (event.key === "Escape" ? event.currentTarget.blur() : sendOnEnter(event))}
        />
        {isWorking && (
          <Button disabled={cannotSend} title="Interrupts the agent" onClick={() => say.mutate(true)}>
            Send now
          </Button>
        )}
        {(comments.isEmpty && children) || (
          <Button type="submit" kind="primary" disabled={cannotSend}>
            {written.length > 0 ? `Send ${plural(written.length, "comment")}` : "Send"}
          </Button>
        )}
      </div>
    </form>
  );
}

const Chips = ({ comments }: Pick<Props, "comments">) =>
  comments.written.length > 0 && (
    <ul className="unsent" aria-label="Comments to send">
      {comments.written.map(({ id, path, text }) => (
        <li key={id} title={text}>
          <span className="clip">
            <span className="mono">{path.split("/").at(-1)}</span> {text}
          </span>
          <button type="button" className="icon" aria-label="Drop comment" onClick={() => comments.drop(id)}>
            <X />
          </button>
        </li>
      ))}
    </ul>
  );

/** What was typed for a card that can no longer hear it. */
export function Unsent({ card, comments }: Props) {
  if (comments.isEmpty) return null;
  const prompt = followUp(comments.words, comments.written);
  const after = card.state === "done" ? String(card.id) : "";
  return (
    <section className="composer" aria-label="Not sent">
      <p className="text unsent">{prompt}</p>
      <div className="row">
        <small className="grow">This was not sent.</small>
        <Button onClick={comments.clear}>Discard</Button>
        <Button kind="primary" onClick={() => addCardWith({ prompt, after, repo: card.repo ?? "" })}>
          Make it a card
        </Button>
      </div>
    </section>
  );
}
