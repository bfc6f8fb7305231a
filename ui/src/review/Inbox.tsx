// Where the morning starts: all that waits for a person, sorted by what it needs.

import { GitMerge, Inbox as InboxIcon } from "lucide-react";
import { useState } from "react";
import { useCommand } from "../api/changes";
import { answer, api } from "../api/client";
import { useIsOwner } from "../api/queries";
import { CARD_READS, ofCard } from "../card/queries";
import { hasUnsent } from "../diff/comments";
import { count, plural } from "../lib/format";
import { useKeys } from "../lib/keys";
import { useKeptScroll } from "../lib/screen";
import { Button } from "../parts/controls";
import { Failure, Loaded } from "../parts/Loaded";
import { Empty, Header } from "../parts/layout";
import { ask } from "../parts/questions";
import { toast } from "../parts/Toasts";
import { InboxRow, QueueRow } from "./InboxRow";
import { wishesFor } from "./Merge";
import { GROUPS, type Tile, useInbox } from "./queries";

const openFlags = ({ evidence }: Tile) => (evidence?.accepted ? [] : (evidence?.flags ?? []));

function moveFocus(by: number) {
  const rows = [...document.querySelectorAll(".inbox-row:not(.queued)")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[at < 0 ? 0 : at + by]?.querySelector<HTMLElement>("h3 a")?.focus();
}

export function Inbox() {
  const { board, queue, all, groups, order, leftOut } = useInbox();
  const isOwner = useIsOwner();
  /** The commit that each was offering when it was ticked. */
  const [ticked, setTicked] = useState<Record<number, string | undefined>>({});
  const mayMerge = (card: Tile) => isOwner && card.actions.includes("merge");
  const isTicked = (card: Tile) =>
    mayMerge(card) && card.id in ticked && ticked[card.id] === card.evidence?.commit;
  const selected = order.filter(isTicked);
  const select = (cards: Tile[], isOn: boolean) =>
    setTicked({
      ...ticked,
      ...Object.fromEntries(cards.map(({ id, evidence }) => [id, isOn ? evidence?.commit : ""])),
    });

  const merge = useCommand(CARD_READS, async (cards: Tile[]) => {
    select(cards, false);
    for (const card of cards) {
      const body = {
        commit: card.evidence?.commit,
        accept: openFlags(card).length > 0,
        ...wishesFor(card),
      };
      await answer(api.POST("/api/cards/{card_id}/merge", { ...ofCard(card.id), body })).catch((error) =>
        toast({ text: error, tone: "bad", href: `#/cards/${card.id}` }),
      );
    }
  });
  function begin(cards: Tile[]) {
    const doubts = cards.flatMap((card) =>
      [
        ...openFlags(card).map(({ detail }) => detail.split("\n")[0]),
        ...(hasUnsent(card.id) ? ["What you wrote to it has not been sent."] : []),
      ].map((doubt) => `#${card.id}: ${doubt}`),
    );
    if (doubts.length === 0) return merge.mutate(cards);
    ask({
      title: `Merge ${plural(cards.length, "card")}?`,
      body: doubts.map((doubt) => <p key={doubt}>{doubt}</p>),
      answers: [{ label: "Merge all the same", kind: "danger", act: () => merge.mutate(cards) }],
    });
  }
  const [down, up] = [() => moveFocus(1), () => moveFocus(-1)];
  useKeys({ j: down, n: down, ArrowDown: down, k: up, p: up, ArrowUp: up });
  useKeys({ m: selected.length > 0 && (() => begin(selected)) }, { repeats: false });

  return (
    <>
      <Header title="Inbox">
        <small className="keys">
          <kbd>j</kbd> <kbd>k</kbd> move · <kbd>x</kbd> selects · <kbd>m</kbd> merges · <kbd>s</kbd> sends
          back · <kbd>#</kbd> drops
        </small>
      </Header>
      <div className="pane stack inbox" ref={useKeptScroll("inbox")}>
        <Failure error={queue.error} />
        <Loaded query={board}>
          {() => (
            <>
              {order.length === 0 && <Empty icon={InboxIcon} title="Nothing waits for you" />}
              {groups.map(({ name, cards }) => {
                const mergeable = cards.filter(mayMerge);
                const areAll = mergeable.every(isTicked);
                return (
                  cards.length > 0 && (
                    <section key={name} className="panel" aria-label={GROUPS[name]}>
                      <header className="row">
                        {mergeable.length > 0 && (
                          <label className="select">
                            <input
                              type="checkbox"
                              aria-label={`Select all: ${GROUPS[name]}`}
                              checked={areAll}
                              onChange={() => select(mergeable, !areAll)}
                            />
                          </label>
                        )}
                        <h2 className="grow">
                          {GROUPS[name]} <span className="dim">{count(cards.length)}</span>
                        </h2>
                        {name === "ready" && mergeable.length > 0 && (
                          <Button disabled={merge.isPending} onClick={() => begin(mergeable)}>
                            Merge all
                          </Button>
                        )}
                      </header>
                      <ul className="list">
                        {cards.map((card) => (
                          <InboxRow
                            key={card.id}
                            card={card}
                            isSelected={isTicked(card)}
                            onSelect={mayMerge(card) ? () => select([card], !isTicked(card)) : undefined}
                            onMerge={
                              mayMerge(card) && selected.length === 0 ? () => begin([card]) : undefined
                            }
                            onLeave={down}
                          />
                        ))}
                      </ul>
                    </section>
                  )
                );
              })}
              {leftOut > 0 && <p className="dim">{count(leftOut)} more will show as these are cleared.</p>}
            </>
          )}
        </Loaded>
      </div>
      {Boolean(queue.data?.length) && (
        <section className="queue" aria-label="Merge queue">
          <h2>
            Merge queue <span className="dim">{queue.data?.length}</span>
          </h2>
          <ol className="list">
            {queue.data?.map((queued) => (
              <QueueRow
                key={queued.id}
                queued={queued}
                title={all.find(({ id }) => id === queued.card)?.title}
              />
            ))}
          </ol>
        </section>
      )}
      {selected.length > 0 && (
        <footer className="composer selection">
          <div className="row">
            <span className="grow">{count(selected.length)} selected</span>
            <Button onClick={() => setTicked({})}>Clear</Button>
            <Button kind="primary" disabled={merge.isPending} onClick={() => begin(selected)}>
              <GitMerge /> Merge {plural(selected.length, "card")}
            </Button>
          </div>
        </footer>
      )}
    </>
  );
}
