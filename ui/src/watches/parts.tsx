import type { Schemas } from "../api/client";
import { Pill, Scrolling, type Tone } from "../parts/basics";

type Poll = Schemas["PollView"];

const STATUSES: Record<Poll["status"], [string, Tone]> = {
  baseline: ["baseline", "quiet"],
  unchanged: ["unchanged", "quiet"],
  changed: ["changed", "good"],
  changed_cooldown: ["changed, cooling down", "warn"],
  changed_capped: ["changed, over the daily cap", "warn"],
  changed_unmatched: ["changed, no match", "quiet"],
  failed: ["failed", "bad"],
};

export const NEWS = (Object.keys(STATUSES) as Poll["status"][]).filter((status) => status !== "unchanged");

export function PollPill({ poll }: { poll: Poll }) {
  const [words, tone] = STATUSES[poll.status];
  return <Pill tone={tone}>{poll.reason ? `${words}: ${poll.reason.replaceAll("_", " ")}` : words}</Pill>;
}

const KINDS: Record<string, string> = { "+": "added", "-": "removed" };

export function TextDiff({ label, diff }: { label: string; diff: string }) {
  // Neighbouring lines of one kind make one element, so that a long diff stays light.
  const stretches = [...diff.matchAll(/^(.).*(?:\n\1.*)*/gm)];
  return (
    <Scrolling className="text-diff" label={label}>
      {stretches.map(({ index, 0: text, 1: sign = "" }) => (
        <div key={index} className="line" data-kind={KINDS[sign]}>
          <code>{text}</code>
        </div>
      ))}
    </Scrolling>
  );
}
