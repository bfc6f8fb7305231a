import type { Card } from "../card/queries";
import { plural } from "../lib/format";
import { WebLink } from "../parts/CardLinks";
import { Pill } from "../parts/Pill";

const CI = { passed: "good", failed: "bad", pending: "busy" } as const;

export const CiPill = ({ ci }: { ci: Card["pr_ci"] }) => ci && <Pill tone={CI[ci]}>CI {ci}</Pill>;

export function PullRequest({ card: { pr_url, pr_state, pr_ci, pr_rounds } }: { card: Card }) {
  if (!pr_url) return null;
  return (
    <span className="links">
      <WebLink url={pr_url}>Pull request, {pr_state}</WebLink>
      <CiPill ci={pr_ci} />
      {pr_rounds > 0 && <small>{plural(pr_rounds, "automatic follow-up")}</small>}
    </span>
  );
}
