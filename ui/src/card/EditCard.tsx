import { useState } from "react";
import { useChange } from "../api/changes";
import { answer, api } from "../api/client";
import { duration } from "../lib/format";
import { Area, Field } from "../parts/controls";
import { Form, type Typed } from "../parts/Form";
import { Modal } from "../parts/overlays";
import { CARD_READS, type Card, ofCard } from "./queries";

const TEXTS = ["title", "prompt", "run", "agent", "model", "setup", "check", "score", "timeout"];

const editOf = (form: Typed) => ({
  ...Object.fromEntries(TEXTS.map((name) => [name, form.text(name)])),
  on: form.list("on"),
  priority: form.number("priority") ?? 0,
});

export function EditCard({ card: current, onClose }: { card: Card; onClose: () => void }) {
  // As it was when the form opened, so that what others change meanwhile is not taken for an edit.
  const [card] = useState(current);
  const edit = useChange(CARD_READS, (form: Typed) =>
    answer(api.PATCH("/api/cards/{card_id}", { ...ofCard(card.id), body: form.changed(editOf(form)) })),
  );
  return (
    <Modal title={`Edit card ${card.id}`} onClose={onClose}>
      <Form change={edit} verb="Save" onDone={onClose}>
        <Field label="Title" name="title" required defaultValue={card.title} />
        <Area label="Prompt" name="prompt" defaultValue={card.prompt} />
        {card.run && <Area label="Command" name="run" required defaultValue={card.run} />}
        <div className="fields">
          {card.agent && (
            <>
              <Field label="Agent" name="agent" required defaultValue={card.agent} />
              <Field label="Model" name="model" defaultValue={card.model ?? ""} />
            </>
          )}
          <Area label="Setup" name="setup" defaultValue={card.setup ?? ""} />
          <Area label="Check" name="check" defaultValue={card.check ?? ""} />
          <Area label="Score" name="score" defaultValue={card.score ?? ""} />
          <Field label="Time limit" name="timeout" required defaultValue={duration(Number(card.timeout))} />
          <Field label="Runner labels" name="on" defaultValue={card.on?.join(", ")} />
          <Field label="Priority" name="priority" type="number" defaultValue={card.priority} />
        </div>
      </Form>
    </Modal>
  );
}
