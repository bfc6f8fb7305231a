import { useQuery } from "@tanstack/react-query";
import { answer, api } from "../api/client";
import { RUNNERS } from "../api/queries";
import { Copyable } from "../parts/controls";
import { Failure } from "../parts/Loaded";
import { type Card, ofCard } from "./queries";

/** No event tells of a port. */
const LOOK_EVERY = 5000;

/** What listens in the card's folder on a remote runner, and how to reach it from here. */
export function Ports({ card }: { card: Card }) {
  // A runner publishes the ports of all its cards together; it is asked for this card's only if there are any.
  const { data: published = [] } = useQuery({
    ...RUNNERS,
    refetchInterval: LOOK_EVERY,
    select: (all) => all.find(({ name }) => name === card.runner)?.ports,
  });
  const own = useQuery({
    queryKey: ["ports", card.id, published],
    queryFn: () => answer(api.GET("/api/cards/{card_id}/ports", ofCard(card.id))),
    enabled: published.length > 0,
  });
  if (!own.data?.ports.length) return <Failure error={own.error} />;
  return (
    <section className="ports" aria-label="Ports">
      <small>It listens on {own.data.runner}. To reach it from here:</small>
      {own.data.ports.map((port) => (
        <Copyable key={port} text={`tilldawn forward ${card.id} ${port}`} />
      ))}
      <Failure error={own.error} />
    </section>
  );
}
