import { useCommand } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { useMayWrite } from "../api/queries";
import type { Choice } from "../parts/overlays";
import { CARD_READS, ofCard } from "./queries";

/** The actions that take no words. Whether a card allows one is the server's to say. */
const LABELS = {
  resume: "Resume",
  pause: "Pause",
  done: "Mark done",
  cancel: "Cancel card",
} as const;
type Action = keyof typeof LABELS;
const FINAL: Action[] = ["done", "cancel"];

export function useActions(card: Pick<Schemas["Tile"], "id" | "state" | "actions" | "title">) {
  const mayWrite = useMayWrite();
  const command = useCommand(CARD_READS, (action: Action) =>
    answer(api.POST(`/api/cards/{card_id}/${action}`, { ...ofCard(card.id), body: {} })),
  );
  const allows = (action: string) => mayWrite && card.actions.includes(action);
  const act = (action: Action) => {
    const question = `${LABELS[action]}: #${card.id} ${card.title}\n\nA closed card cannot be opened again.`;
    if (!FINAL.includes(action) || confirm(question)) command.mutate(action);
  };
  const choices = (Object.keys(LABELS) as Action[])
    .filter(allows)
    .map((action): Choice & { action: Action } => ({
      action,
      label: card.state === "draft" && action === "resume" ? "Start" : LABELS[action],
      act: () => act(action),
      tone: action === "cancel" ? "bad" : undefined,
    }));
  return { allows, choices, isBusy: command.isPending };
}
