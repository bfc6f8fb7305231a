import type { ReactNode } from "react";
import { useIsOwner, useOptions } from "../api/queries";
import { optionFacts } from "../forms/facts";
import { compact, count, dollars, duration, moment } from "../lib/format";
import { CardLine, CardLink, OriginLink } from "../parts/CardLinks";
import { Copyable } from "../parts/controls";
import { CardGit } from "../parts/git";
import { FactList, Scrolling } from "../parts/layout";
import { Attachments } from "./Attachments";
import { Ports } from "./Ports";
import { type Card, useCardContext } from "./queries";
import { ScorePlot } from "./ScorePlot";

export function Details({ card }: { card: Card }) {
  const context = useCardContext(card.id).data;
  const isOwner = useIsOwner();
  const runs = card.runs ?? [];
  /** Says so when some runs did not tell. */
  const spent = (name: "tokens" | "cost_usd", show: (value: number | null) => string) => {
    const known = runs.map((run) => run[name]).filter((value) => value !== null);
    if (known.length === 0) return card.agent && runs.length > 0 && show(null);
    return `${known.length < runs.length ? "at least " : ""}${show(known.reduce((a, b) => a + b))}`;
  };
  const facts: Record<string, ReactNode> = {
    ...optionFacts(useOptions(), card, ["title", "after", "key"]),
    Runner: card.runner,
    Sandbox: card.confined ? "sandboxed" : "not sandboxed",
    Plan: card.plan && card.plan !== card.id && <CardLink id={card.plan} />,
    "Made by": card.origin && <OriginLink origin={card.origin} />,
    Worked: runs.length > 0 && duration(runs.reduce((sum, run) => sum + run.seconds, 0)),
    Tokens: spent("tokens", compact),
    Cost: spent("cost_usd", (value) =>
      dollars(
        value,
        runs.some((run) => run.is_estimate),
      ),
    ),
    Added: `${moment(card.created_at)} by ${card.created_by}`,
  };
  return (
    <Scrolling className="side" label="Details">
      <dl className="counts">
        {Object.entries(card.totals).map(([name, total]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{count(total)}</dd>
          </div>
        ))}
      </dl>
      {card.scores.length > 0 && <ScorePlot card={card} />}
      <FactList facts={facts} />
      {context && <Attachments card={card.id} names={context.attachments} />}
      {Object.entries({ "Waits for": context?.parents, "Waited for by": context?.children }).map(
        ([name, cards = []]) =>
          cards.length > 0 && (
            <section key={name} aria-label={name}>
              <small>{name}</small>
              <ul>
                {cards.map((each) => (
                  <CardLine key={each.id} {...each} />
                ))}
              </ul>
            </section>
          ),
      )}
      {card.branch && card.runner && <CardGit card={card} />}
      {card.worktree && <Copyable text={card.worktree} />}
      {isOwner && card.worktree && <Ports card={card} />}
    </Scrolling>
  );
}
