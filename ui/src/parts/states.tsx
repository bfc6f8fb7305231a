// How states and outcomes look.

import {
  CircleCheck,
  CircleDashed,
  CircleDot,
  CircleHelp,
  Circle as CircleIcon,
  CirclePause,
  CircleX,
  GitPullRequestArrow,
  LoaderCircle,
  type LucideIcon,
  ZapOff,
} from "lucide-react";
import type { Schemas } from "../api/client";
import { capital, plural } from "../lib/format";
import { Pill, type Tone } from "./Pill";

export const STATES: Record<Schemas["State"], [LucideIcon, Tone]> = {
  draft: [CircleDashed, "quiet"],
  ready: [CircleIcon, "quiet"],
  paused: [CirclePause, "quiet"],
  starting: [LoaderCircle, "busy"],
  running: [CircleDot, "busy"],
  asking: [CircleHelp, "ask"],
  tripped: [ZapOff, "bad"],
  review: [GitPullRequestArrow, "good"],
  done: [CircleCheck, "good"],
  cancelled: [CircleX, "quiet"],
};

const OUTCOMES: Record<Schemas["Outcome"], Tone> = {
  finished: "good",
  unfinished: "ask",
  fatal: "bad",
  error: "bad",
  stalled: "bad",
  timeout: "bad",
  denied: "warn",
  limit: "warn",
  transient: "warn",
  lost: "warn",
  stopped: "quiet",
};

export const outcomeTone = (outcome: Schemas["Outcome"] | null) => (outcome ? OUTCOMES[outcome] : "busy");

export function StateBadge({ state }: { state: Schemas["State"] }) {
  const [Icon, tone] = STATES[state];
  return (
    <span className="state" data-tone={tone}>
      <Icon />
      {capital(state)}
    </span>
  );
}

export function OutcomePill({ outcome }: { outcome: Schemas["Outcome"] | null }) {
  return <Pill tone={outcomeTone(outcome)}>{outcome ?? "under way"}</Pill>;
}

export function Totals({ totals }: { totals: Schemas["Totals"] }) {
  return (
    <span className="totals">
      <span>{plural(totals.starts, "start")}</span>
      {totals.trips > 0 && <span data-tone="bad">{plural(totals.trips, "trip")}</span>}
      {totals.resets > 0 && <span data-tone="warn">{plural(totals.resets, "reset")}</span>}
    </span>
  );
}
