import { useChange, useCommand } from "../api/changes";
import { answer, api } from "../api/client";
import { useIsOwner, useOptions } from "../api/queries";
import { CardFields, fieldOfFlag, withCard } from "../forms/CardFields";
import { useDraft } from "../forms/draft";
import { Form } from "../forms/Form";
import type { Values } from "../forms/specs";
import { Button } from "../parts/controls";
import { Modal } from "../parts/overlays";
import { toast } from "../parts/Toasts";
import { CARD_READS, type Card, ofCard } from "./queries";

const EDITABLE_WHILE_LIVE = ["title", "priority"];
const FOR_THE_OWNER = ["repo", "base"];

export function EditCard({ card, flag, onClose }: { card: Card; flag: string; onClose: () => void }) {
  const options = useOptions();
  const isOwner = useIsOwner();
  const draft = useDraft({ editing: card });
  const isTripped = card.state === "tripped";
  const edit = useChange(CARD_READS, async () => {
    const body = withCard<Values>(draft);
    // A card, unlike a template, has a value for every option.
    for (const { name, is_list, default: usual } of options)
      if (body[name] === null) body[name] = is_list ? [] : name === "title" ? undefined : usual;
    await answer(api.PATCH("/api/cards/{card_id}", { ...ofCard(card.id), body }));
    if (!isTripped) return;
    await answer(api.POST("/api/cards/{card_id}/reset", { ...ofCard(card.id), body: {} })).catch((error) =>
      toast({ text: error, tone: "bad" }),
    );
  });
  const pause = useCommand(CARD_READS, () =>
    answer(api.POST("/api/cards/{card_id}/pause", { ...ofCard(card.id), body: {} })),
  );
  const isLive = card.open_run !== null;
  return (
    <Modal title={`Edit card ${card.id}`} onClose={onClose}>
      <Form
        draft={draft}
        change={edit}
        verb={isTripped ? "Save and retry" : "Save"}
        focus={fieldOfFlag(options, flag)}
        onDone={onClose}
      >
        {isLive && (
          <div className="note row" data-tone="busy">
            <span className="grow">While it runs, only its title and priority can change.</span>
            {card.actions.includes("pause") && (
              <Button disabled={pause.isPending} onClick={() => pause.mutate()}>
                Pause it
              </Button>
            )}
          </div>
        )}
        <CardFields
          needsRepository={Boolean(card.repo)}
          required={card.base ? ["base"] : []}
          without={({ is_editable }) => !is_editable}
          isLocked={(name) =>
            (isLive && !EDITABLE_WHILE_LIVE.includes(name)) || (!isOwner && FOR_THE_OWNER.includes(name))
          }
        />
      </Form>
    </Modal>
  );
}
