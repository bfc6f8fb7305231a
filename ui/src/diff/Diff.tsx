import { useQuery } from "@tanstack/react-query";
import { FileCheck } from "lucide-react";
import { type Card, useCardContext } from "../card/queries";
import { count, figure, plural } from "../lib/format";
import { useKeys } from "../lib/keys";
import { useIsPhone } from "../lib/screen";
import { useKept } from "../lib/store";
import { Tick } from "../parts/controls";
import { LineCounts } from "../parts/git";
import { Loaded } from "../parts/Loaded";
import { Empty } from "../parts/layout";
import { Pill } from "../parts/Pill";
import { Files, type FilesProps } from "./Files";
import { type CardDiff, type Compared, diffQuery } from "./queries";

type Comparing = { compared: Compared; onCompare: (compared: Compared) => void };

export function Diff({ onCompare, ...props }: FilesProps & Comparing) {
  const { card, compared } = props;
  const query = useQuery(diffQuery(card.id, compared));
  const [wantsSplit, setSplit] = useKept("side by side", false);
  const isPhone = useIsPhone();
  useKeys({ u: () => setSplit(!wantsSplit) });
  const diff = query.data;
  return (
    <>
      <div className="strip">
        <Choices card={card} diff={diff} compared={compared} onCompare={onCompare} />
        {diff && <Summary card={card} diff={diff} compared={compared} />}
        {!isPhone && (
          <Tick label="Side by side" checked={wantsSplit} onChange={() => setSplit(!wantsSplit)} />
        )}
      </div>
      <Loaded query={query}>
        {(found) => (
          <>
            {found.files.length === 0 && (
              <Empty
                icon={FileCheck}
                title={
                  compared.since_review
                    ? "Nothing has changed since your last review"
                    : "No committed changes"
                }
              >
                {found.commit !== found.latest &&
                  !compared.since_review &&
                  "No commit has scored better than the base. The work is in the latest commit."}
              </Empty>
            )}
            {found.files.length > 0 && <Files {...props} diff={found} isSplit={wantsSplit && !isPhone} />}
          </>
        )}
      </Loaded>
    </>
  );
}

function Choices({ card, diff, compared, onCompare }: Comparing & { card: Card; diff?: CardDiff }) {
  const wasReviewed = useCardContext(card.id).data?.was_reviewed;
  const { take } = compared;
  return (
    <>
      {(wasReviewed || card.resolution) && (
        <select
          aria-label="Changes"
          value={compared.since_review ? "since_review" : compared.resolution ? "resolution" : ""}
          onChange={({ target: { value } }) => onCompare(value ? { take, [value]: true } : { take })}
        >
          <option value="">All changes</option>
          {wasReviewed && <option value="since_review">Since my last review</option>}
          {card.resolution && <option value="resolution">How the conflict was resolved</option>}
        </select>
      )}
      {diff?.best?.value != null && (
        <select
          aria-label="Commit"
          value={
            take ?? (diff.commit === diff.best.commit ? "best" : diff.commit === diff.latest ? "latest" : "")
          }
          onChange={(event) =>
            onCompare({ ...compared, take: (event.target.value || undefined) as Compared["take"] })
          }
        >
          {wasReviewed && <option value="">Best since it was sent back</option>}
          <option value="best">Best commit ({figure(diff.best.value)})</option>
          <option value="latest">Latest commit</option>
        </select>
      )}
    </>
  );
}

function Summary({ diff, card, compared }: { diff: CardDiff; card: Card; compared: Compared }) {
  const unlisted = diff.files_changed - diff.files.length;
  const isWhole = !compared.since_review && !compared.resolution;
  return (
    <>
      <LineCounts {...diff} />
      <span className="grow">
        {plural(diff.files_changed, "file")} in <code>{diff.commit.slice(0, 8)}</code>
        {isWhole && ` against ${diff.base}`}
        {unlisted > 0 && `; ${count(unlisted)} of them are not listed`}
        {card.open_run !== null && "; the run under way is not in it yet"}
      </span>
      {card.check && !(card.state === "review" && card.evidence?.commit === diff.commit) && (
        <Verdict card={card} commit={diff.commit} />
      )}
    </>
  );
}

/** What the check said of this very commit. */
function Verdict({ card, commit }: { card: Card; commit: string }) {
  const run = card.runs?.findLast(({ head, passed }) => head === commit && passed !== null);
  if (!run) return <Pill>not checked</Pill>;
  return run.passed ? <Pill tone="good">check passed</Pill> : <Pill tone="bad">check failed</Pill>;
}
