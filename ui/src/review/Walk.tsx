// Going through the inbox, card by card.

import { ChevronDown, ChevronUp } from "lucide-react";
import { useRef } from "react";
import { useKeys } from "../lib/keys";
import { cameFromInbox, cardLink } from "../lib/route";
import { useInbox } from "./queries";

/** Does nothing unless the card was opened from the inbox. */
export function useWalk(card: number) {
  const isOn = cameFromInbox();
  const ids = useInbox(isOn).order.map(({ id }) => id);
  const at = isOn ? ids.indexOf(card) : -1;
  // Once the card has left the inbox, the one that took its place is next.
  const place = useRef(0);
  if (at >= 0) place.current = at;
  const others = isOn ? ids.filter((id) => id !== card) : [];
  const [previous, next] = [others[place.current - 1], others[place.current]];
  const onHandled = () => {
    const following = next ?? others[0];
    // The answer may come after the reader has gone elsewhere.
    const isStillHere = new RegExp(`^${cardLink(card)}\\b`).test(location.hash);
    if (isOn && isStillHere) location.replace(following ? cardLink(following) : "#/inbox");
  };
  return { position: at >= 0 && `${at + 1} of ${ids.length}`, previous, next, onHandled };
}

export function Walk({ position, previous, next }: ReturnType<typeof useWalk>) {
  const open = (id?: number) => () => id && location.replace(cardLink(id));
  useKeys({ n: open(next), p: open(previous) });
  if (!previous && !next) return null;
  return (
    <span className="row walk">
      <small>{position}</small>
      <button
        type="button"
        className="icon"
        aria-label="Previous card"
        disabled={!previous}
        onClick={open(previous)}
      >
        <ChevronUp />
      </button>
      <button type="button" className="icon" aria-label="Next card" disabled={!next} onClick={open(next)}>
        <ChevronDown />
      </button>
    </span>
  );
}
