import { type UseQueryResult, useQueries, useQuery } from "@tanstack/react-query";
import { useVirtualizer } from "@tanstack/react-virtual";
import { FileCheck } from "lucide-react";
import { useMemo, useRef, useState } from "react";
import type { Schemas } from "../api/client";
import { count, figure, plural } from "../lib/format";
import { jumpToEnds } from "../lib/keys";
import { Button } from "../parts/controls";
import { LineCounts } from "../parts/git";
import { Failure, Loaded } from "../parts/Loaded";
import { Empty } from "../parts/layout";
import { Pill } from "../parts/Pill";
import type { Comments } from "./comments";
import { CodeLine, FileHeading } from "./DiffRows";
import { type Card, diffQuery, type Take } from "./queries";
import { rowsOf } from "./rows";

type Props = { card: Card; comments: Comments; mayComment: boolean };
type Taking = { take?: Take; onTake: (take: Take) => void };
type CardDiff = Schemas["CardDiff"];

const HEIGHTS = { file: 36, omitted: 54, hunk: 26, line: 20 };

export function Diff({ take, onTake, ...props }: Props & Taking) {
  return (
    <Loaded query={useQuery(diffQuery(props.card.id, take))}>
      {(diff) => (
        <>
          <Summary diff={diff} card={props.card} onTake={onTake} />
          {diff.files.length > 0 ? (
            <Files {...props} diff={diff} />
          ) : (
            <Empty icon={FileCheck} title="No committed changes">
              {diff.commit !== diff.latest &&
                "No commit has scored better than the base. The work is in the latest commit."}
            </Empty>
          )}
        </>
      )}
    </Loaded>
  );
}

function Summary({ diff, card, onTake }: Taking & { diff: CardDiff; card: Card }) {
  const unlisted = diff.files_changed - diff.files.length;
  return (
    <div className="strip">
      {diff.best?.value != null && (
        <select
          aria-label="Commit"
          value={diff.taken}
          onChange={(event) => onTake(event.target.value as Take)}
        >
          <option value="best">Best commit ({figure(diff.best.value)})</option>
          <option value="latest">Latest commit</option>
        </select>
      )}
      <LineCounts {...diff} />
      <span className="grow">
        {plural(diff.files_changed, "file")} in <code>{diff.commit.slice(0, 8)}</code> against {diff.base}
        {unlisted > 0 && `; ${count(unlisted)} of them are not listed`}
        {card.open_run !== null && "; the run under way is not in it yet"}
      </span>
      {card.check && <Verdict card={card} commit={diff.commit} />}
    </div>
  );
}

/** What the check said of this very commit. */
function Verdict({ card, commit }: { card: Card; commit: string }) {
  const run = card.runs?.findLast(({ head, passed }) => head === commit && passed !== null);
  if (!run) return <Pill>not checked</Pill>;
  return run.passed ? <Pill tone="good">check passed</Pill> : <Pill tone="bad">check failed</Pill>;
}

const together = (answers: UseQueryResult<CardDiff>[]) => ({
  files: answers.flatMap(({ data }) => data?.files ?? []),
  error: answers.find(({ error }) => error)?.error ?? null,
});

function Files({ diff, comments, mayComment }: Props & { diff: CardDiff }) {
  const [folded, setFolded] = useState(new Set<string>());
  const [wanted, setWanted] = useState<string[]>([]);
  const large = useQueries({
    queries: wanted.map((path) => diffQuery(diff.card, diff.taken, path)),
    combine: together,
  });
  const rows = useMemo(
    () =>
      rowsOf(
        diff.files.map((file) => large.files.find(({ path }) => path === file.path) ?? file),
        folded,
      ),
    [diff.files, large.files, folded],
  );
  const scroller = useRef<HTMLElement>(null);
  const virtual = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: (index) => HEIGHTS[rows[index]?.kind ?? "line"],
    overscan: 12,
  });
  const fold = (path: string) =>
    setFolded(new Set(folded.has(path) ? [...folded].filter((each) => each !== path) : [...folded, path]));
  const jumpTo = (path: string) =>
    virtual.scrollToIndex(
      rows.findIndex((row) => row.kind === "file" && row.file.path === path),
      { align: "start" },
    );
  const top = rows.findLast((row, index) => row.kind === "file" && index <= (virtual.range?.startIndex ?? 0));

  return (
    <div className="frame">
      <FileList files={diff.files} current={top?.kind === "file" ? top.file.path : ""} onPick={jumpTo} />
      <section ref={scroller} className="pane flush diff" aria-label="Diff" onKeyDown={jumpToEnds}>
        <div className="virtual" style={{ height: virtual.getTotalSize() }}>
          {virtual.getVirtualItems().map(({ index, start }) => {
            const row = rows[index];
            return (
              <div key={index} ref={virtual.measureElement} data-index={index} style={{ top: start }}>
                {row?.kind === "file" && (
                  <FileHeading file={row.file} isFolded={folded.has(row.file.path)} onFold={fold} />
                )}
                {row?.kind === "hunk" && <p className="hunk clip">{row.header}</p>}
                {row?.kind === "line" && <CodeLine {...row} comments={comments} mayComment={mayComment} />}
                {row?.kind === "omitted" && (
                  <div className="omitted row">
                    {row.file.omitted === "binary" ? "A binary file." : "A large change, which is not shown."}
                    {row.file.omitted === "too_large" && !wanted.includes(row.file.path) && (
                      <Button onClick={() => setWanted([...wanted, row.file.path])}>Show it</Button>
                    )}
                    <Failure error={large.error} />
                  </div>
                )}
              </div>
            );
          })}
        </div>
      </section>
    </div>
  );
}

function FileList({
  files,
  current,
  onPick,
}: {
  files: CardDiff["files"];
  current: string;
  onPick: (path: string) => void;
}) {
  // Made anew only when it would look different, since a diff may list a thousand files.
  const pick = useRef(onPick);
  pick.current = onPick;
  return useMemo(
    () => (
      <nav className="files" aria-label="Files">
        {files.map((file) => (
          <button
            key={file.path}
            type="button"
            title={file.path}
            aria-current={file.path === current || undefined}
            onClick={() => pick.current(file.path)}
          >
            <span className="grow clip">{file.path.split("/").at(-1)}</span>
            <LineCounts {...file} />
          </button>
        ))}
      </nav>
    ),
    [files, current],
  );
}
