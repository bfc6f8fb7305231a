// Asks before something that cannot be undone.

import type { ReactNode } from "react";
import { store } from "../lib/store";
import { Button } from "./controls";
import { Modal } from "./overlays";

type Answer = { label: string; act: () => void; kind?: "primary" | "danger" };
type Question = { title: string; body: ReactNode; answers: Answer[] };

const asked = store<Question | undefined>(undefined);

/** The first answer has the focus. */
export const ask = (question: Question) => asked.set(question);
export const askFirst = (title: string, body: ReactNode, label: string, act: () => void) =>
  ask({ title, body, answers: [{ label, act, kind: "danger" }] });

addEventListener("hashchange", () => asked.set(undefined));

export function Questions() {
  const question = asked.use();
  const close = () => asked.set(undefined);
  if (!question) return null;
  return (
    <Modal title={question.title} onClose={close}>
      <div className="form">
        <div className="stack">{question.body}</div>
        <footer>
          {question.answers.map(({ label, act, kind }) => (
            <Button
              key={label}
              kind={kind}
              autoFocus={label === question.answers[0]?.label}
              onClick={() => {
                close();
                act();
              }}
            >
              {label}
            </Button>
          ))}
          <Button onClick={close}>Go back</Button>
        </footer>
      </div>
    </Modal>
  );
}
