import { useQuery } from "@tanstack/react-query";
import { ListTree } from "lucide-react";
import { useState } from "react";
import { useChange, useCommand } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { BOARD_NEWS, useMayWrite } from "../api/queries";
import { useActions } from "../card/actions";
import { EditCard } from "../card/EditCard";
import { CARD_READS, type Card, useCardContext } from "../card/queries";
import { CardFields, withCard } from "../forms/CardFields";
import { useDraft } from "../forms/draft";
import { Form } from "../forms/Form";
import { plural } from "../lib/format";
import { cardLink, go } from "../lib/route";
import { CardLinks } from "../parts/CardLinks";
import { Button } from "../parts/controls";
import { Loaded } from "../parts/Loaded";
import { Empty, Scrolling } from "../parts/layout";
import { Menu, Modal } from "../parts/overlays";
import { StateBadge } from "../parts/states";
import { Markdown } from "../text/Markdown";

export function NewPlan({ onClose }: { onClose: () => void }) {
  const draft = useDraft({ keptAs: "new plan" });
  const add = useChange(["board"], () =>
    answer(api.POST("/api/plans", { body: { ...withCard<Schemas["NewCard"]>(draft), key: draft.key } })),
  );
  return (
    <Modal title="Plan a goal" onClose={onClose}>
      <Form draft={draft} change={add} verb="Make a plan" onDone={({ id }) => go(cardLink(id))}>
        <CardFields
          placeholder="What is the goal? An agent reads the repository and proposes cards for it."
          needsRepository
          needsAgent
          without={({ name }) => name === "keep_going"}
        />
      </Form>
    </Modal>
  );
}

/** Cards of one step do not wait for each other. */
function inSteps(cards: Card[]): Card[][] {
  const steps: Card[][] = [];
  for (let left = cards; left.length > 0; ) {
    const free = left.filter(({ after }) => !left.some(({ id }) => after.includes(id)));
    steps.push(free);
    left = left.filter((card) => !free.includes(card));
  }
  return steps;
}

export function Plan({ planner }: { planner: Card }) {
  const params = { path: { plan_id: planner.id } };
  const plan = useQuery({
    queryKey: ["card", planner.id, "plan"],
    queryFn: () => answer(api.GET("/api/plans/{plan_id}", { params })),
    meta: BOARD_NEWS,
  });
  const start = useCommand(CARD_READS, () =>
    answer(api.POST("/api/plans/{plan_id}/start", { params, body: {} })),
  );
  // A plan's cards have the grants of their planner.
  const mayEdit = useCardContext(planner.id).data?.may_change ?? false;
  const drafts = plan.data?.cards.filter(({ state }) => state === "draft").length ?? 0;
  const mayStart = useMayWrite() && drafts > 0 && planner.open_run === null && planner.state !== "ready";
  return (
    <Loaded query={plan}>
      {({ cards }) =>
        cards.length === 0 ? (
          <Empty icon={ListTree} title="No cards are proposed yet" />
        ) : (
          <Scrolling className="pane stack" label="Plan">
            {inSteps(cards).map((step, index) => (
              <section key={step[0]?.id} className="panel">
                <h2>
                  Step {index + 1} {step.length > 1 && <small>{step.length} cards, side by side</small>}
                </h2>
                <ul className="list">
                  {step.map((card) => (
                    <Proposed key={card.id} card={card} mayEdit={mayEdit} />
                  ))}
                </ul>
              </section>
            ))}
            {mayStart && (
              <div>
                <Button kind="primary" disabled={start.isPending} onClick={() => start.mutate()}>
                  Start {plural(drafts, "card")}
                </Button>
              </div>
            )}
          </Scrolling>
        )
      }
    </Loaded>
  );
}

function Proposed({ card, mayEdit }: { card: Card; mayEdit: boolean }) {
  const { allows, choices } = useActions(card);
  const [isEditing, setEditing] = useState(false);
  return (
    <li className="stack">
      <div className="row">
        <a className="grow clip" href={cardLink(card.id)}>
          <span className="dim">#{card.id}</span> {card.title}
        </a>
        <StateBadge state={card.state} />
        <Menu
          label={`Actions of card ${card.id}`}
          choices={[mayEdit && allows("edit") && { label: "Edit", act: () => setEditing(true) }, ...choices]}
        />
      </div>
      <Markdown text={card.prompt} />
      {card.after.length > 0 && (
        <small>
          After <CardLinks ids={card.after} />
        </small>
      )}
      {card.check && (
        <small className="text">
          Check: <code>{card.check}</code>
        </small>
      )}
      {isEditing && <EditCard card={card} flag="all" onClose={() => setEditing(false)} />}
    </li>
  );
}
