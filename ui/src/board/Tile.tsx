import { Bot, Repeat, Server, SquareTerminal, Trophy } from "lucide-react";
import { memo } from "react";
import type { Schemas } from "../api/client";
import { useIsOffline } from "../api/queries";
import { useActions } from "../card/actions";
import { figure } from "../lib/format";
import { cardLink } from "../lib/route";
import { Ago } from "../parts/Ago";
import { CardGit } from "../parts/git";
import { Menu } from "../parts/overlays";
import { StateBadge, Totals } from "../parts/states";
import { Glance } from "../review/Evidence";
import { InlineMarkdown } from "../text/Markdown";
import { Message } from "../text/Message";
import { keepFocus } from "./focus";

export const Tile = memo(({ card }: { card: Schemas["Tile"] }) => {
  const { choices } = useActions(card);
  const isOffline = useIsOffline(card.runner) && (card.state === "running" || card.state === "starting");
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
      {isOffline && (
        <p className="why" data-tone="warn">
          Its runner is offline.
        </p>
      )}
      {card.why && (
        <p className={card.question ? "why question" : "why"}>
          {card.question ? (
            <InlineMarkdown text={card.question} />
          ) : (
            <Message text={card.why} card={card.id} />
          )}
        </p>
      )}
      {card.state === "review" && (
        <p className="links">
          <Glance card={card} />
        </p>
      )}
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
          <span title={card.state === "review" ? "Score of the commit on offer" : "Best score"}>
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
