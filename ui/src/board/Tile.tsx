import { Bot, Repeat, Server, SquareTerminal, Trophy } from "lucide-react";
import { memo } from "react";
import type { Schemas } from "../api/client";
import { useActions } from "../card/actions";
import { figure } from "../lib/format";
import { cardLink } from "../lib/route";
import { Ago } from "../parts/Ago";
import { CardGit } from "../parts/git";
import { Menu } from "../parts/overlays";
import { StateBadge, Totals } from "../parts/states";
import { keepFocus } from "./focus";

export const Tile = memo(({ card }: { card: Schemas["Tile"] }) => {
  const { choices } = useActions(card);
  return (
    <article className="tile" data-state={card.state}>
      <header>
        <StateBadge state={card.state} />
        <span className="grow clip">
          #{card.id} · {card.project}
        </span>
        <Ago at={card.moved_at} />
        <Menu label={`Actions of card ${card.id}`} choices={choices} />
      </header>
      <h3>
        <a ref={keepFocus} href={cardLink(card.id)}>
          {card.title}
        </a>
      </h3>
      {card.why && <p className="why">{card.why}</p>}
      {card.branch && card.runner && <CardGit card={card} />}
      <footer>
        <span title="Agent">
          {card.agent ? <Bot /> : <SquareTerminal />} {card.agent ?? "command"}
        </span>
        {card.runner && (
          <span title="Runner">
            <Server /> {card.runner}
          </span>
        )}
        {card.best !== null && (
          <span title="Best score">
            <Trophy /> {figure(card.best)}
          </span>
        )}
        {card.keep_going && <Repeat role="img" aria-hidden={false} aria-label="Keeps going" />}
        {card.priority !== 0 && <span title="Priority">P{card.priority}</span>}
        <Totals totals={card.totals} />
      </footer>
    </article>
  );
});
