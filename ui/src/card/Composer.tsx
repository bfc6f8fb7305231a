import { X } from "lucide-react";
import { useRef } from "react";
import { useChange } from "../api/changes";
import { answer, api } from "../api/client";
import { plural } from "../lib/format";
import { sendOnEnter, useKeys } from "../lib/keys";
import { useKept } from "../lib/store";
import { Button } from "../parts/controls";
import { Failure } from "../parts/Loaded";
import { toast } from "../parts/Toasts";
import { type Comments, followUp, placeKey } from "./comments";
import { CARD_READS, type Card, ofCard } from "./queries";

export function Composer({ card, comments }: { card: Card; comments: Comments }) {
  const [words, setWords] = useKept(`follow-up to ${card.id}`, "");
  const field = useRef<HTMLTextAreaElement>(null);
  useKeys({ f: () => field.current?.focus() });
  const text = followUp(words, comments.written);
  const say = useChange(CARD_READS, async () => {
    await answer(api.POST("/api/cards/{card_id}/say", { ...ofCard(card.id), body: { text } }));
    setWords("");
    comments.clear();
    toast({ text: `Sent to card ${card.id}.` });
  });
  const isAnswer = card.state === "asking";

  return (
    <form
      className="composer"
      onSubmit={(event) => {
        event.preventDefault();
        if (text && !say.isPending) say.mutate();
      }}
    >
      <Failure error={say.error} />
      {comments.written.length > 0 && (
        <ul className="unsent" aria-label="Comments to send">
          {comments.written.map((comment) => (
            <li key={placeKey(comment)} title={comment.text}>
              {comment.path.split("/").at(-1)}:{comment.line}
              <button
                type="button"
                className="icon"
                aria-label="Drop comment"
                onClick={() => comments.drop(comment)}
              >
                <X />
              </button>
            </li>
          ))}
        </ul>
      )}
      <div className="row">
        <textarea
          ref={field}
          rows={1}
          aria-label={isAnswer ? "Answer" : "Follow-up"}
          placeholder={isAnswer ? "Answer the agent…" : "Write a follow-up to the agent…"}
          readOnly={say.isPending}
          value={words}
          onChange={(event) => setWords(event.target.value)}
          onKeyDown={(event) => (event.key === "Escape" ? event.currentTarget.blur() : sendOnEnter(event))}
        />
        <Button type="submit" kind="primary" disabled={!text || say.isPending}>
          {comments.written.length > 0 ? `Send ${plural(comments.written.length, "comment")}` : "Send"}
        </Button>
      </div>
    </form>
  );
}
