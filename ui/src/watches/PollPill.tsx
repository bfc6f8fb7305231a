import type { Schemas } from "../api/client";
import { Pill, type Tone } from "../parts/Pill";

type Poll = Schemas["PollView"];

const STATUSES: Record<Poll["status"], [string, Tone]> = {
  baseline: ["baseline", "quiet"],
  unchanged: ["unchanged", "quiet"],
  changed: ["changed", "good"],
  changed_cooldown: ["changed, cooling down", "warn"],
  changed_capped: ["changed, over the daily cap", "warn"],
  changed_unmatched: ["changed, no match", "quiet"],
  changed_unconfirmed: ["changed, to be confirmed", "warn"],
  failed: ["failed", "bad"],
};

export const NEWS = (Object.keys(STATUSES) as Poll["status"][]).filter((status) => status !== "unchanged");

export function PollPill({ poll }: { poll: Poll }) {
  const [words, tone] = STATUSES[poll.status];
  return <Pill tone={tone}>{poll.reason ? `${words}: ${poll.reason.replaceAll("_", " ")}` : words}</Pill>;
}
