import { useChange } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { cardLink } from "../lib/route";
import { store } from "../lib/store";
import { Form, type Typed } from "../parts/Form";
import { Modal } from "../parts/overlays";
import { toast } from "../parts/Toasts";
import { CardFields, cardOf } from "./CardFields";

export const adding = store(false);
/** Closing the dialog loses no words. */
const unsent = store("");

export function AddCard() {
  const add = useChange(
    ["board"],
    async (form: Typed) =>
      (await answer(api.POST("/api/cards", { body: cardOf(form) }))) as Schemas["CardView"],
  );
  const added = ({ id }: Schemas["CardView"]) => {
    unsent.set("");
    adding.set(false);
    toast({ text: `Added card ${id}.`, href: cardLink(id) });
  };
  const hint = (
    <small className="grow keys">
      <kbd>Enter</kbd> adds it, <kbd>Shift</kbd> <kbd>Enter</kbd> begins a new line
    </small>
  );
  return (
    <Modal title="Add a card" onClose={() => adding.set(false)}>
      <Form change={add} verb="Add" onDone={added} aside={hint}>
        <CardFields placeholder="What should be done?" prompt={unsent.get()} onPrompt={unsent.set} />
      </Form>
    </Modal>
  );
}
