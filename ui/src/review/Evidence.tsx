import type { Schemas } from "../api/client";
import { Pill } from "../parts/Pill";
import { CiPill } from "./PullRequest";

const CHECKS = {
  passed: ["good", "check passed"],
  failed: ["bad", "check failed"],
  none: ["quiet", "not checked"],
} as const;

/** Every kind is named, so that a new one fails the type check. */
const FLAGS: Record<Schemas["Flag"]["kind"], string> = {
  secret: "secret",
  large_files: "large files",
  uncommitted: "uncommitted",
  tests_changed: "tests changed",
  reviewer: "reviewer objects",
  workflows: "workflows changed",
  protected: "protected paths changed",
  conflicts: "conflict markers",
};

export const flagName = (kind: keyof typeof FLAGS) => FLAGS[kind];

/** For a tile and a row of the inbox. */
export const Glance = ({ card }: { card: Schemas["Tile"] }) => (
  <>
    <EvidencePills evidence={card.evidence} />
    <CiPill ci={card.pr_ci} />
    {card.has_merge_failure && <Pill tone="bad">merge failed</Pill>}
  </>
);

/** At a glance. The board, the inbox and the card all show it so. */
export function EvidencePills({ evidence }: { evidence: Schemas["Evidence"] | null }) {
  if (!evidence) return null;
  const { check, proved, review, flags, accepted } = evidence;
  const [tone, words] = CHECKS[check];
  // A test that was turned around fails on the base too, and proves nothing.
  const hasBentTests = flags.some(({ kind }) => kind === "tests_changed");
  return (
    <>
      <Pill tone={tone}>{words}</Pill>
      {proved && !hasBentTests && (
        <Pill tone="good" title="Its tests fail on the base's code">
          proved by a test
        </Pill>
      )}
      {review?.approve && <Pill tone="good">approved by {review.agent}</Pill>}
      {flags.map(({ kind, detail }) => (
        <Pill key={kind + detail} tone={accepted ? "quiet" : "warn"} title={detail}>
          {flagName(kind)}
          {accepted && ", accepted"}
        </Pill>
      ))}
    </>
  );
}
