import { useCommand } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { useMayWrite } from "../api/queries";
import { CardLine } from "../parts/CardLinks";
import { Loaded } from "../parts/Loaded";
import type { Choice } from "../parts/overlays";
import { askFirst } from "../parts/questions";
import { CARD_READS, ofCard, useCardContext } from "./queries";

/** The actions that take no words. Whether a card allows one is the server's to say. */
const LABELS = {
  resume: "Resume",
  pause: "Pause",
  done: "Mark done",
  cancel: "Cancel card",
} as const;
type Action = keyof typeof LABELS;
type Brief = Pick<Schemas["Tile"], "id" | "state" | "actions" | "title" | "branch">;

const FINAL: Action[] = ["done", "cancel"];

export function useActions(card: Brief, onClosed?: () => void) {
  const mayWrite = useMayWrite();
  const command = useCommand(CARD_READS, async (action: Action) => {
    await answer(api.POST(`/api/cards/{card_id}/${action}`, { ...ofCard(card.id), body: {} }));
    if (FINAL.includes(action)) onClosed?.();
  });
  const allows = (action: string) => mayWrite && card.actions.includes(action);
  const act = (action: Action) => {
    const send = () => command.mutate(action);
    if (!FINAL.includes(action)) return send();
    askFirst(`#${card.id} ${card.title}`, <Consequences card={card} action={action} />, LABELS[action], send);
  };
  const choices = (Object.keys(LABELS) as Action[])
    .filter(allows)
    .map((action): Choice & { action: Action } => ({
      action,
      label: card.state === "draft" && action === "resume" ? "Start" : LABELS[action],
      act: () => act(action),
      tone: action === "cancel" ? "bad" : undefined,
    }));
  return { allows, act, choices, isBusy: command.isPending };
}

function Consequences({ card, action }: { card: Brief; action: Action }) {
  return (
    <>
      <p>
        {card.branch && <strong>Its work stays unmerged, on the branch {card.branch}. </strong>}A closed card
        cannot be opened again.
      </p>
      <Loaded query={useCardContext(card.id)}>
        {({ children }) => {
          const open = children.filter(({ state }) => state !== "done" && state !== "cancelled");
          return (
            open.length > 0 && (
              <>
                <p>
                  {action === "cancel"
                    ? "These cards build on it. Those that have not started will wait until you edit or cancel them:"
                    : "These cards build on it, and can then start:"}
                </p>
                <ul>
                  {open.map((child) => (
                    <CardLine key={child.id} {...child} />
                  ))}
                </ul>
              </>
            )
          );
        }}
      </Loaded>
    </>
  );
}
