import { GitBranch } from "lucide-react";
import type { Schemas } from "../api/client";
import { useSnapshotOfCard } from "../api/snapshots";
import { count } from "../lib/format";

type Snapshot = Schemas["Snapshot"];

export const LineCounts = ({
  additions,
  deletions,
}: {
  additions: number | null;
  deletions: number | null;
}) => (
  <span className="lines">
    <span data-tone="good">+{additions === null ? "?" : count(additions)}</span>{" "}
    <span data-tone="bad">−{deletions === null ? "?" : count(deletions)}</span>
  </span>
);

/** What is pending is a word, and what is unknown a question mark: neither is ever a zero. */
export function GitCounts({ snapshot }: { snapshot: Snapshot | Error | undefined }) {
  if (!snapshot) return <span className="pending">pending</span>;
  if (snapshot instanceof Error) return <span title={snapshot.message}>unknown</span>;
  const { ahead, behind, base, operation, unknown, error } = snapshot;
  const shown = (name: "ahead" | "behind") => (unknown.includes(name) ? "?" : snapshot[name]);
  return (
    <span className="git-counts" title={error ?? undefined}>
      {operation && <span data-tone="warn">{operation}</span>}
      {(ahead !== null || behind !== null || unknown.includes("ahead")) && (
        <span title={`${shown("ahead")} ahead of ${base ?? "its base"}, ${shown("behind")} behind`}>
          ↑{shown("ahead")} ↓{shown("behind")}
        </span>
      )}
      <LineCounts {...snapshot} />
    </span>
  );
}

type Brief = Pick<Schemas["Tile"], "id" | "branch" | "runner" | "state"> & { best: unknown };

/** Null where the counts of its folder would mislead: for a best commit on offer, or one that has landed. */
function useCounts({ id, runner, state, best }: Brief) {
  const snapshot = useSnapshotOfCard(id, runner);
  return state === "done" || state === "cancelled" || (state === "review" && best !== null) ? null : snapshot;
}

export function CardSize({ card }: { card: Brief }) {
  const snapshot = useCounts(card);
  return snapshot && !(snapshot instanceof Error) && <LineCounts {...snapshot} />;
}

export function CardGit({ card }: { card: Brief }) {
  const snapshot = useCounts(card);
  return (
    <p className="git">
      <GitBranch />
      <span className="grow clip" title={card.branch ?? ""}>
        {card.branch?.replace(/^tilldawn\//, "")}
      </span>
      {snapshot !== null && <GitCounts snapshot={snapshot} />}
    </p>
  );
}
