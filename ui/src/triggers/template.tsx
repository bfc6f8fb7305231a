// What every trigger's view shares: the card that it makes, its edit dialog and its menu.

import type { ReactNode } from "react";
import { useChange, useCommand } from "../api/changes";
import { useOptions } from "../api/queries";
import { CardFields, fieldOfFlag, withCard } from "../forms/CardFields";
import { type Draft, useDraft } from "../forms/draft";
import { Form } from "../forms/Form";
import { optionFacts } from "../forms/facts";
import type { Values } from "../forms/specs";
import { go, useEditing } from "../lib/route";
import { FactList } from "../parts/layout";
import { type Choice, Menu, Modal } from "../parts/overlays";
import { askFirst } from "../parts/questions";
import { toast } from "../parts/Toasts";

export const withTemplate = <Body,>(draft: Draft) => withCard<Body>(draft, "card.");

/** For the answer to adding a trigger. */
export function toastWarnings<Added extends { warnings: string[] }>(added: Added) {
  for (const text of added.warnings) toast({ text, tone: "bad" });
  return added;
}

type FieldsProps = {
  placeholder?: string;
  of?: { id: number; limited?: boolean };
  without?: string[];
  needsRepository?: boolean;
};

/** `of` is the trigger that is edited. Its cards stay in their project. */
export const TemplateFields = ({ of, without = [], ...rest }: FieldsProps) => (
  <CardFields
    {...rest}
    prefix="card."
    isLimited={of?.limited}
    without={({ name }) => without.includes(name) || (Boolean(of) && name === "project")}
  />
);

type MenuProps = {
  name: string;
  address: string;
  isPaused: boolean;
  reads: string[];
  post: (action: "pause" | "resume") => Promise<unknown>;
  remove: () => Promise<unknown>;
  more?: Choice | false;
};

export function TriggerMenu({ name, address, isPaused, reads, post, remove, more = false }: MenuProps) {
  const toggle = useCommand(reads, () => post(isPaused ? "resume" : "pause"));
  const removal = useCommand(reads, async () => {
    await remove();
    go(address.split("/").slice(0, 2).join("/"));
  });
  return (
    <Menu
      label={`Actions of ${name}`}
      choices={[
        { label: "Edit", act: () => go(`${address}?edit=all`) },
        more,
        { label: isPaused ? "Resume" : "Pause", act: toggle.mutate },
        {
          label: "Remove",
          tone: "bad",
          act: () =>
            askFirst(`Remove ${name}?`, "The cards that it has made stay.", "Remove", removal.mutate),
        },
      ]}
    />
  );
}

export function Template({ card }: { card: Values }) {
  const prompt = card.prompt !== card.run && <p className="text">{String(card.prompt)}</p>;
  return (
    <section className="panel" aria-label="Its cards">
      <h2>Its cards</h2>
      <FactList facts={{ Prompt: prompt, ...optionFacts(useOptions(), card) }} />
    </section>
  );
}

type EditProps = {
  title: string;
  editing: object;
  reads: string[];
  save: (draft: Draft) => Promise<unknown>;
  children: ReactNode;
};

/** Shown while the address asks for it. */
export const EditTrigger = (props: EditProps) => useEditing().flag !== null && <Opened {...props} />;

function Opened({ title, editing, reads, save, children }: EditProps) {
  const { flag, close } = useEditing();
  const draft = useDraft({ editing });
  const edit = useChange(reads, () => save(draft));
  return (
    <Modal title={title} onClose={close}>
      <Form draft={draft} change={edit} verb="Save" focus={fieldOfFlag(useOptions(), flag)} onDone={close}>
        {children}
      </Form>
    </Modal>
  );
}
