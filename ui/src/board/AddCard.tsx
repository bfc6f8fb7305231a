import { useChange } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { CardFields, withCard } from "../forms/CardFields";
import { prefill, useDraft } from "../forms/draft";
import { Form } from "../forms/Form";
import { cardLink } from "../lib/route";
import { store } from "../lib/store";
import { Modal } from "../parts/overlays";
import { toast } from "../parts/Toasts";

const DRAFT = "new card";

export const adding = store(false);

export function addCardWith(texts: Record<string, string>) {
  prefill(DRAFT, texts);
  adding.set(true);
}

export function AddCard() {
  const draft = useDraft({ keptAs: DRAFT });
  const add = useChange(["board"], async () => {
    const body = { ...withCard<Schemas["NewCard"]>(draft), key: draft.key };
    return (await answer(api.POST("/api/cards", { body }))) as Schemas["CardView"];
  });
  const added = ({ id, warnings }: Schemas["CardView"]) => {
    adding.set(false);
    toast({ text: `Added card ${id}.`, href: cardLink(id) });
    for (const text of warnings ?? []) toast({ text, tone: "bad" });
  };
  const hint = (
    <small className="grow keys">
      <kbd>Enter</kbd> adds it, <kbd>Shift</kbd> <kbd>Enter</kbd> begins a new line
    </small>
  );
  return (
    <Modal title="Add a card" onClose={() => adding.set(false)}>
      <Form draft={draft} change={add} verb="Add" onDone={added} aside={hint}>
        <CardFields placeholder="What should be done?" />
      </Form>
    </Modal>
  );
}
