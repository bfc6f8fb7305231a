// The server's messages advise commands. On the page, each of those is a button.

import { answer, api } from "../api/client";
import { cardLink } from "../lib/route";

export type Remedy = { label: string; href: string } | { label: string; post: () => Promise<unknown> };
type Rule = [RegExp, (id: string, flag: string) => Remedy];

const card = (id: string, tab?: string) => cardLink(Number(id), tab);
const view = (label: string, name: string) => () => ({ label, href: `#/${name}` });
const LISTS = {
  watch: "watches",
  schedule: "schedules",
  webhook: "triggers/webhooks",
  issue: "triggers/issues",
};

const RULES: Rule[] = [
  [/^edit (\d+)(?: (--[\w-]+))?/, (id, flag) => ({ label: `Edit #${id}`, href: `${card(id)}?edit=${flag}` })],
  [/^say (\d+)/, (id) => ({ label: `Reply to #${id}`, href: card(id) })],
  [/^logs (\d+)/, (id) => ({ label: `Transcript of #${id}`, href: card(id, "transcript") })],
  [/^reset (\d+)/, (id) => ({ label: `Reset #${id}`, href: card(id) })],
  [/^(?:merge|diff|accept) (\d+)/, (id) => ({ label: `Review #${id}`, href: card(id, "diff") })],
  [
    /^resume (\d+) --over-budget/,
    (id) => ({
      label: `Let #${id} go over the budget`,
      post: () =>
        answer(
          api.POST("/api/cards/{card_id}/resume", {
            params: { path: { card_id: Number(id) } },
            body: { over_budget: true },
          }),
        ),
    }),
  ],
  [/^plan show (\d+)/, (id) => ({ label: `Plan #${id}`, href: card(id, "plan") })],
  [
    /^plan start (\d+)/,
    (id) => ({
      label: `Start plan #${id}`,
      post: () =>
        answer(
          api.POST("/api/plans/{plan_id}/start", { params: { path: { plan_id: Number(id) } }, body: {} }),
        ),
    }),
  ],
  [/^resume ID/, view("its button on the Board", "?search=budget")],
  [/^(?:resume|show) (\d+)/, (id) => ({ label: `Open #${id}`, href: card(id) })],
  [
    /^watch edit (\d+) --new-baseline/,
    (id) => ({
      label: "Take a new baseline",
      post: () =>
        answer(
          api.PATCH("/api/watches/{watch_id}", {
            params: { path: { watch_id: Number(id) } },
            body: { new_baseline: true },
          }),
        ),
    }),
  ],
  ...Object.entries(LISTS).flatMap(([kind, list]): Rule[] => [
    [
      new RegExp(`^${kind} edit (\\d+)(?: (--[\\w-]+))?`),
      (id, flag) => ({ label: `Edit the ${kind}`, href: `#/${list}/${id}?edit=${flag}` }),
    ],
    [new RegExp(`^${kind} \\w+ (\\d+)`), (id) => ({ label: `Open the ${kind}`, href: `#/${list}/${id}` })],
    [new RegExp(`^${kind} ls`), view("The list", list.replace(/\/.*/, ""))],
  ]),
  [/^shift start/, view("the shift form", "night")],
  [/^(?:shift end|report)/, view("Night", "night")],
  [/^runner (?:ls|revoke|drain|resume|invite)/, view("Runners", "runners")],
  [/^alerts/, view("Alerts", "alerts")],
  [/^ls/, view("The Board", "")],
];

/** Undefined for what only a terminal can do, such as starting a runner. */
export function remedyFor(command: string, card?: number): Remedy | undefined {
  const named = card ? command.replace(/^(\w+) ID\b/, `$1 ${card}`) : command;
  for (const [pattern, make] of RULES) {
    const found = pattern.exec(named);
    if (found) return make(found[1] ?? "", found[2] ?? "all");
  }
}
