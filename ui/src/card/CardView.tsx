import { useState } from "react";
import { useKeys } from "../lib/keys";
import { boardAddress, cardLink, go } from "../lib/route";
import { Button } from "../parts/controls";
import { Loaded } from "../parts/Loaded";
import { ItemHeader } from "../parts/layout";
import { Menu } from "../parts/overlays";
import { StateBadge } from "../parts/states";
import { useActions } from "./actions";
import { Composer } from "./Composer";
import { useComments } from "./comments";
import { Details } from "./Details";
import { Diff } from "./Diff";
import { EditCard } from "./EditCard";
import { Events } from "./Events";
import { Merge } from "./Merge";
import { type Card, type Take, useCard } from "./queries";
import { Runs } from "./Runs";
import { Standing } from "./Standing";
import { Transcript } from "./Transcript";

const TABS = { transcript: "Transcript", diff: "Diff", runs: "Runs", events: "Events", details: "Details" };
const AS_BUTTONS = ["resume", "pause"];
const STEP = 120;

const scrollPane = (pixels: number) => document.querySelector(".work .pane")?.scrollBy(0, pixels);

export function CardView({ id, tab }: { id: number; tab?: string }) {
  const card = useCard(id);
  useKeys({ Escape: () => go(boardAddress.get()) });
  return <Loaded query={card}>{(found) => <Opened card={found} tab={tab} />}</Loaded>;
}

function Opened({ card, tab: asked }: { card: Card; tab?: string }) {
  const { allows, choices, isBusy } = useActions(card);
  const comments = useComments(card.id);
  const [isEditing, setEditing] = useState(false);
  const [take, setTake] = useState<Take>();
  // Chosen once, so that the view does not change under the reader when the card moves on.
  const [first] = useState(card.actions.includes("merge") ? "diff" : "transcript");
  const tabs = Object.entries(TABS).filter(([name]) => name !== "diff" || card.repo);
  const tab = tabs.find(([name]) => name === asked)?.[0] ?? first;
  const show = (name: string) => () => location.replace(cardLink(card.id, name));
  useKeys({ t: show("transcript"), d: show(card.repo ? "diff" : tab), r: show("runs"), e: show("events") });
  useKeys({ j: () => scrollPane(STEP), k: () => scrollPane(-STEP) });

  return (
    <>
      <ItemHeader
        back={{ href: boardAddress.get(), label: "Back to the board" }}
        title={
          <span title={card.title}>
            <span className="dim">#{card.id}</span> {card.title}
          </span>
        }
      >
        <StateBadge state={card.state} />
        {allows("merge") && (
          <Merge
            card={card.id}
            take={take}
            accept={Boolean(card.evidence?.flags.length && !card.evidence.accepted)}
          />
        )}
        {choices
          .filter(({ action }) => AS_BUTTONS.includes(action))
          .map(({ action, label, act }) => (
            <Button
              key={action}
              kind={action === "pause" ? undefined : "primary"}
              disabled={isBusy}
              onClick={act}
            >
              {label}
            </Button>
          ))}
        <Menu
          label="More actions"
          choices={[
            ...(allows("edit") ? [{ label: "Edit", act: () => setEditing(true) }] : []),
            ...choices.filter(({ action }) => !AS_BUTTONS.includes(action)),
          ]}
        />
      </ItemHeader>
      <div className="card">
        <div className="work">
          <Standing card={card} mayReset={allows("reset")} onEdit={() => setEditing(true)} />
          <nav className="tabs" aria-label="Parts of the card">
            {tabs.map(([name, label]) => (
              <a
                key={name}
                href={cardLink(card.id, name)}
                data-tab={name}
                aria-current={name === tab || undefined}
              >
                {label} {name === "runs" && <small>{card.totals.starts}</small>}
              </a>
            ))}
          </nav>
          {tab === "transcript" && <Transcript card={card} />}
          {tab === "diff" && (
            <Diff card={card} take={take} onTake={setTake} comments={comments} mayComment={allows("say")} />
          )}
          {tab === "runs" && <Runs card={card} />}
          {tab === "events" && <Events card={card} />}
          {tab === "details" && <Details card={card} />}
          {allows("say") && <Composer card={card} comments={comments} />}
        </div>
        {tab !== "diff" && tab !== "details" && <Details card={card} />}
      </div>
      {isEditing && <EditCard card={card} onClose={() => setEditing(false)} />}
    </>
  );
}
