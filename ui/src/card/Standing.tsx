// Why the card is where it is, and for a tripped one, the way on.

import { useChange } from "../api/changes";
import { ApiError, answer, api } from "../api/client";
import { Button } from "../parts/controls";
import { Failure } from "../parts/Loaded";
import { Scrolling } from "../parts/layout";
import { CARD_READS, type Card, ofCard } from "./queries";

type Props = { card: Card; mayReset: boolean; onEdit: () => void };

export function Standing({ card, mayReset, onEdit }: Props) {
  if (card.state === "tripped") return <Trip card={card} mayReset={mayReset} onEdit={onEdit} />;
  const said = card.state === "review" || card.state === "done" ? card.summary : null;
  if (!card.why && !said) return null;
  return (
    <section
      className="standing"
      data-tone={card.state === "asking" ? "ask" : undefined}
      aria-label="Standing"
    >
      {card.state === "asking" && <h2>It needs your answer</h2>}
      {card.why && (
        <Scrolling className="words" label="Why">
          {card.why}
        </Scrolling>
      )}
      {said && said !== card.why && (
        <Scrolling className="words" label="Summary">
          {said}
        </Scrolling>
      )}
    </section>
  );
}

function Trip({ card, mayReset, onEdit }: Props) {
  const reset = useChange(CARD_READS, (force: boolean) =>
    answer(api.POST("/api/cards/{card_id}/reset", { ...ofCard(card.id), body: { force } })),
  );
  const isEarly = reset.error instanceof ApiError && reset.error.problem.code === "reset_too_early";
  return (
    <section className="standing" data-tone="bad" aria-label="Standing">
      <h2>The breaker is open: this card does not start again by itself</h2>
      <Scrolling className="words" label="Why">
        {card.why}
      </Scrolling>
      {card.error && !card.why?.includes(card.error) && (
        <Scrolling className="words" label="Cause">
          {card.error}
        </Scrolling>
      )}
      <Failure error={reset.error} />
      {mayReset && (
        <div className="row">
          <Button kind="primary" disabled={reset.isPending} onClick={() => reset.mutate(false)}>
            Reset
          </Button>
          {isEarly && (
            <Button kind="danger" onClick={() => reset.mutate(true)}>
              Force the reset
            </Button>
          )}
          <Button onClick={onEdit}>Edit</Button>
          <small>Fix the cause first. A reset allows one more try.</small>
        </div>
      )}
    </section>
  );
}
