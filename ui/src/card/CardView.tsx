import { useQuery } from "@tanstack/react-query";
import { type UIEvent, useRef, useState } from "react";
import { useIsOwner, useMayWrite } from "../api/queries";
import { Plan } from "../backlog/Plan";
import { addCardWith } from "../board/AddCard";
import { useComments } from "../diff/comments";
import { Diff } from "../diff/Diff";
import type { Compared } from "../diff/queries";
import { useKeys } from "../lib/keys";
import { cardLink, go, listAddress, useEditing } from "../lib/route";
import { useIsPhone } from "../lib/screen";
import { Button } from "../parts/controls";
import { Loaded } from "../parts/Loaded";
import { ItemHeader } from "../parts/layout";
import { Menu } from "../parts/overlays";
import { StateBadge } from "../parts/states";
import { Merge } from "../review/Merge";
import { useAsShown } from "../review/queries";
import { useWalk, Walk } from "../review/Walk";
import { viewAt } from "../shell/views";
import { Transcript } from "../transcript/Transcript";
import { useActions } from "./actions";
import { Composer, Unsent } from "./Composer";
import { Details } from "./Details";
import { EditCard } from "./EditCard";
import { Events } from "./Events";
import { type Card, cardQuery, useCardContext } from "./queries";
import { Runs } from "./Runs";
import { Standing } from "./Standing";

const TABS = {
  plan: "Plan",
  transcript: "Transcript",
  diff: "Diff",
  runs: "Runs",
  events: "Events",
  details: "Details",
};
const AS_BUTTONS = ["resume", "pause"];
const STEP = 120;

const scrollPane = (pixels: number) => document.querySelector(".work .pane")?.scrollBy(0, pixels);

export function CardView({ id, tab }: { id: number; tab?: string }) {
  const card = useQuery(cardQuery(id));
  useKeys({ Escape: () => go(listAddress()) }, { repeats: false });
  return <Loaded query={card}>{(found) => <Opened card={found} tab={tab} />}</Loaded>;
}

function Opened({ card: offered, tab: asked }: { card: Card; tab?: string }) {
  const [compared, setCompared] = useState<Compared>({});
  const card = useAsShown(offered, compared);
  const walk = useWalk(card.id);
  const { allows, act, choices, isBusy } = useActions(card, walk.onHandled);
  const [isOwner, mayWrite, isPhone] = [useIsOwner(), useMayWrite(), useIsPhone()];
  const mayChange = useCardContext(card.id).data?.may_change ?? isOwner;
  const [mayEdit, maySay] = [allows("edit") && mayChange, allows("say") && mayChange];
  const comments = useComments(card.id);
  const editing = useEditing();
  const isPlanner = card.plan === card.id;
  // Chosen once, so that the view does not change under the reader when the card moves on.
  const [first] = useState(isPlanner ? "plan" : card.actions.includes("merge") ? "diff" : "transcript");
  const has: Record<string, unknown> = { plan: isPlanner, diff: card.repo && !isPlanner };
  const tabs = Object.entries(TABS).filter(([name]) => !(name in has) || has[name]);
  const tab = tabs.find(([name]) => name === asked)?.[0] ?? first;
  const show = (name: string) => () => location.replace(cardLink(card.id, name));
  const showDiff = (next: Compared) => {
    setCompared(next);
    show("diff")();
  };
  useKeys({ t: show("transcript"), d: show(has.diff ? "diff" : tab), r: show("runs"), e: show("events") });
  useKeys({ j: () => scrollPane(STEP), k: () => scrollPane(-STEP) });
  useKeys({ "#": allows("cancel") && (() => act("cancel")) }, { repeats: false });
  const makeRoom = useRoomForDiff();
  const merge = allows("merge") && isOwner && (
    <Merge
      card={card}
      compared={compared}
      isDiffShown={tab === "diff"}
      onCompare={showDiff}
      comments={comments}
      onQueued={walk.onHandled}
    />
  );

  return (
    <>
      <ItemHeader
        back={{ href: listAddress(), label: `Back to the ${viewAt(listAddress())?.name.toLowerCase()}` }}
        title={
          <span title={card.title}>
            <span className="dim">#{card.id}</span> {card.title}
          </span>
        }
      >
        <StateBadge state={card.state} />
        <Walk {...walk} />
        {!isPhone && merge}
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
            mayEdit && { label: "Edit", act: () => editing.open() },
            mayWrite &&
              card.state !== "cancelled" && {
                label: "Add a card after this one",
                act: () => addCardWith({ after: String(card.id), repo: card.repo ?? "" }),
              },
            ...choices.filter(({ action }) => !AS_BUTTONS.includes(action)),
          ]}
        />
      </ItemHeader>
      <div className="card">
        <div className="work">
          <div className="sheet" onScrollCapture={makeRoom}>
            <Standing card={card} mayChange={mayEdit} onCompare={showDiff} onHandled={walk.onHandled} />
            <div className="tabbed" data-tab={tab}>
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
                <Diff
                  card={card}
                  compared={compared}
                  onCompare={setCompared}
                  comments={comments}
                  mayComment={maySay}
                />
              )}
              {tab === "plan" && <Plan planner={card} />}
              {tab === "runs" && <Runs card={card} />}
              {tab === "events" && <Events card={card} />}
              {tab === "details" && <Details card={card} />}
            </div>
          </div>
          {maySay ? (
            <Composer card={card} take={compared.take} comments={comments} onHandled={walk.onHandled}>
              {isPhone && merge}
            </Composer>
          ) : (
            mayWrite && <Unsent card={card} comments={comments} />
          )}
        </div>
        {tab !== "diff" && tab !== "details" && <Details card={card} />}
      </div>
      {editing.flag && mayEdit && <EditCard card={card} flag={editing.flag} onClose={editing.close} />}
    </>
  );
}

/** What stands above a diff scrolls away as the diff is read. */
function useRoomForDiff() {
  const last = useRef(0);
  return ({ target, currentTarget }: UIEvent<HTMLElement>) => {
    if (!(target instanceof HTMLElement && target.matches(".diff"))) return;
    currentTarget.scrollBy(0, Math.max(0, target.scrollTop - last.current));
    last.current = target.scrollTop;
  };
}
