import type { KeyboardEvent } from "react";
import { useCommand } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { useIsOwner } from "../api/queries";
import { keepFocus } from "../board/focus";
import { useActions } from "../card/actions";
import { CARD_READS, ofCard } from "../card/queries";
import { cardLink, go } from "../lib/route";
import { Ago } from "../parts/Ago";
import { Button } from "../parts/controls";
import { CardSize } from "../parts/git";
import { Menu } from "../parts/overlays";
import { StateBadge } from "../parts/states";
import { InlineMarkdown } from "../text/Markdown";
import { Message } from "../text/Message";
import { Glance } from "./Evidence";
import type { Tile } from "./queries";

type Props = {
  card: Tile;
  isSelected: boolean;
  onSelect?: () => void;
  onMerge?: () => void;
  /** Called before a key takes the card out of the list. */
  onLeave: () => void;
};

export function InboxRow({ card, isSelected, onSelect, onMerge, onLeave }: Props) {
  const { allows, act, choices } = useActions(card, onLeave);
  const write = () => go(`${cardLink(card.id)}?write=1`);
  const keys: Record<string, (() => void) | false | undefined> = {
    x: onSelect,
    s: allows("say") && write,
    "#": allows("cancel") && (() => act("cancel")),
    m:
      onMerge &&
      (() => {
        onLeave();
        onMerge();
      }),
  };
  function press(event: KeyboardEvent) {
    const action = keys[event.key];
    if (!action || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    if (!event.currentTarget.contains(event.target as Node)) return; // from its menu
    event.preventDefault();
    action();
  }
  return (
    <li className="inbox-row" data-state={card.state} onKeyDown={press}>
      {onSelect && (
        <label className="select">
          <input
            type="checkbox"
            aria-label={`Select card ${card.id}`}
            checked={isSelected}
            onChange={onSelect}
          />
        </label>
      )}
      <div className="grow">
        <h3>
          <a ref={keepFocus} href={cardLink(card.id)}>
            <span className="dim">#{card.id}</span> {card.title}
          </a>
        </h3>
        <p className="why">
          <Gist card={card} />
        </p>
      </div>
      <span className="links glance">
        {card.state === "review" ? <Glance card={card} /> : <StateBadge state={card.state} />}
        {card.state === "review" && <CardSize card={card} />}
        <small>
          {card.project} · {card.agent ?? "command"} · <Ago at={card.moved_at} />
        </small>
      </span>
      <Menu
        label={`Actions of card ${card.id}`}
        choices={[
          onMerge !== undefined && { label: "Merge", act: onMerge },
          allows("say") && { label: card.state === "asking" ? "Answer" : "Send back", act: write },
          ...choices,
        ]}
      />
    </li>
  );
}

function Gist({ card: { id, state, agent, evidence, summary, why } }: { card: Tile }) {
  const concern = state === "review" ? evidence?.concerns[0] : why;
  if (concern || !summary) return <Message text={concern ?? why ?? ""} card={id} />;
  return agent ? <InlineMarkdown text={summary} /> : summary;
}

export function QueueRow({
  queued: { card, why },
  title,
}: {
  queued: Schemas["QueuedMerge"];
  title?: string;
}) {
  const withdraw = useCommand(CARD_READS, () =>
    answer(api.DELETE("/api/cards/{card_id}/merge", ofCard(card))),
  );
  return (
    <li className="row">
      <div className="grow">
        <a className="clip" href={cardLink(card)}>
          <span className="dim">#{card}</span> {title}
        </a>
        <p className="why">
          <Message text={why ?? ""} card={card} />
        </p>
      </div>
      {useIsOwner() && (
        <Button disabled={withdraw.isPending} onClick={() => withdraw.mutate()}>
          Withdraw
        </Button>
      )}
    </li>
  );
}
