import { useState } from "react";
import { useChange } from "../api/changes";
import { answer, api } from "../api/client";
import { Field } from "../parts/controls";
import { Form, type Typed } from "../parts/Form";
import { Modal } from "../parts/overlays";
import { CARD_READS, type Card, ofCard } from "./queries";

const TEXTS = ["title", "prompt", "run", "agent", "model", "setup", "check", "score"] as const;

export function EditCard({ card: current, onClose }: { card: Card; onClose: () => void }) {
  const [card] = useState(current);
  const edit = useChange(CARD_READS, (form: Typed) => {
    const changed = TEXTS.filter(form.isChanged);
    const body = Object.fromEntries(changed.map((name) => [name, form.text(name)]));
    const priority = form.number("priority") ?? 0;
    return answer(api.PATCH("/api/cards/{card_id}", { ...ofCard(card.id), body: { ...body, priority } }));
  });
  // Text areas, since a one-line field would drop the line breaks of a command.
  const area = (name: (typeof TEXTS)[number], label: string) => (
    <label className="field">
      <span>{label}</span>
      <textarea name={name} rows={1} spellCheck={false} defaultValue={card[name] ?? ""} />
    </label>
  );
  return (
    <Modal title={`Edit card ${card.id}`} onClose={onClose}>
      <Form change={edit} verb="Save" onDone={onClose}>
        <Field label="Title" name="title" required defaultValue={card.title} />
        {area("prompt", "Prompt")}
        {card.run && area("run", "Command")}
        <div className="fields">
          {card.agent && <Field label="Agent" name="agent" required defaultValue={card.agent} />}
          {area("model", "Model")}
          {area("setup", "Setup")}
          {area("check", "Check")}
          {area("score", "Score")}
          <Field label="Priority" name="priority" type="number" defaultValue={card.priority} />
        </div>
      </Form>
    </Modal>
  );
}
