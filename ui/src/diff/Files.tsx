import { defaultRangeExtractor, useVirtualizer } from "@tanstack/react-virtual";
import { useCallback, useMemo, useRef, useState } from "react";
import type { Card } from "../card/queries";
import { plural } from "../lib/format";
import { jumpToEnds, useKeys } from "../lib/keys";
import { anchorAt } from "./anchors";
import type { Comments } from "./comments";
import { FileHeading, GapRow, Images, Omitted } from "./FileRows";
import { FileTree } from "./FileTree";
import { CodeRow, type OnComment } from "./Lines";
import { useMore } from "./loading";
import { NoteRow, useNotes } from "./Notes";
import type { CardDiff, Compared } from "./queries";
import { type Row, rowsOf } from "./rows";
import { useViewed } from "./viewed";

export type FilesProps = { card: Card; compared: Compared; comments: Comments; mayComment: boolean };

const HEIGHTS = { file: 37, omitted: 54, image: 260, gap: 28, line: 20, pair: 20, note: 52 };

/** A function that stays the same, so that the thousands of rows that get it are not drawn again. */
function useStable<Args extends unknown[]>(act: (...args: Args) => void) {
  const latest = useRef(act);
  latest.current = act;
  return useCallback((...args: Args) => latest.current(...args), []);
}

export function Files({
  diff,
  isSplit,
  card,
  compared,
  comments,
  mayComment,
}: FilesProps & { diff: CardDiff; isSplit: boolean }) {
  const more = useMore(diff, compared);
  const { files, texts, revealed } = more;
  const { viewed, toggle } = useViewed(diff);
  /** Where the fold differs from the tick. */
  const [flipped, setFlipped] = useState<string[]>([]);
  const [openComment, setOpenComment] = useState<string>();
  const notes = useNotes(card, comments, diff.commit);
  const isFolded = useCallback(
    (path: string) => viewed.has(path) !== flipped.includes(path),
    [viewed, flipped],
  );
  const rows = useMemo((): Row[] => {
    const elsewhere = notes.filter((note) => !files.some(({ path }) => path === note.path));
    return [
      ...elsewhere.map((note): Row => ({ kind: "note", key: note.id, note })),
      ...files.flatMap((file): Row[] => {
        const { path } = file;
        const heading: Row = { kind: "file", key: `file ${path}`, file };
        if (isFolded(path)) return [heading];
        const shown = {
          isSplit,
          notes: notes.filter((note) => note.path === path),
          revealed: revealed[path],
          text: texts.get(path)?.data,
        };
        return [heading].concat(rowsOf(file, shown) as never[]);
      }),
    ];
  }, [files, notes, isSplit, isFolded, revealed, texts]);
  const headings = useMemo(
    () => rows.flatMap((row, index) => (row.kind === "file" ? { index, path: row.file.path } : [])),
    [rows],
  );
  const headingAt = (top: number) => headings.findLast(({ index }) => index <= top);
  const typedAt = useMemo(
    () => (openComment ? rows.findIndex(({ key }) => key === openComment) : -1),
    [rows, openComment],
  );

  const scroller = useRef<HTMLElement>(null);
  const virtual = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    getItemKey: useCallback((index: number) => rows[index]?.key ?? index, [rows]),
    estimateSize: (index) => HEIGHTS[rows[index]?.kind ?? "line"],
    overscan: 12,
    // The file's heading stays in view, and a comment that is being typed keeps its focus out of view.
    rangeExtractor: (range) => {
      const kept = [headingAt(range.startIndex)?.index ?? -1, typedAt].filter((index) => index >= 0);
      return [...new Set([...kept, ...defaultRangeExtractor(range)])].sort((a, b) => a - b);
    },
  });
  const current = headingAt(virtual.range?.startIndex ?? 0);
  const jumpTo = useStable((path?: string) => {
    const heading = headings.find((each) => each.path === path);
    if (heading) virtual.scrollToIndex(heading.index, { align: "start" });
  });
  const onComment: OnComment = useStable((path, all, line) => {
    const there = rows.find((row) => row.kind === "note" && row.note.by === "you" && row.at === line);
    setOpenComment(there?.key ?? comments.add(anchorAt(path, all, line), diff.commit));
  });
  const keepInView = (path: string) => path === current?.path && jumpTo(path);
  const fold = (path: string) => {
    keepInView(path);
    setFlipped(flipped.includes(path) ? flipped.filter((each) => each !== path) : [...flipped, path]);
  };
  const tick = (path: string) => {
    keepInView(path);
    setFlipped(flipped.filter((each) => each !== path));
    toggle(path);
  };
  const step = (by: number) => () => jumpTo(headings[(current ? headings.indexOf(current) : -1) + by]?.path);
  useKeys({
    "]": step(1),
    "[": step(-1),
    v() {
      const next = headings
        .slice(current ? headings.indexOf(current) : 0)
        .find(({ path }) => !viewed.has(path));
      if (next) tick(next.path);
    },
  });
  const definesCheck = (path: string) => card.evidence?.check_files.includes(path) ?? false;

  function draw(row: Row) {
    if (row.kind === "note")
      return <NoteRow row={row} comments={comments} open={openComment} onOpen={setOpenComment} />;
    const { file } = row;
    const { path } = file;
    switch (row.kind) {
      case "file":
        return (
          <FileHeading
            file={file}
            definesCheck={definesCheck(path)}
            isFolded={isFolded(path)}
            isViewed={viewed.has(path)}
            onFold={() => fold(path)}
            onView={() => tick(path)}
          />
        );
      case "gap":
        return (
          <GapRow
            gap={row.gap}
            error={texts.get(path)?.error ?? null}
            onReveal={(...lines) => more.reveal(path, row.gap.index, ...lines)}
          />
        );
      case "omitted":
        return <Omitted file={file} asked={more.large.get(path)} onShow={() => more.showLarge(path)} />;
      case "image":
        return <Images diff={diff} compared={compared} file={file} />;
      default:
        return <CodeRow row={row} onComment={mayComment ? onComment : undefined} />;
    }
  }

  const noted = useMemo(() => new Set(notes.map(({ path }) => path)), [notes]);
  // Made anew only when it would look different, since a diff may list a thousand files.
  const tree = useMemo(
    () => (
      <FileTree
        files={diff.files}
        current={current?.path}
        facts={({ path }) => ({
          isViewed: viewed.has(path),
          definesCheck: definesCheck(path),
          hasNotes: noted.has(path),
        })}
        onPick={jumpTo}
      />
    ),
    [diff.files, current?.path, viewed, noted, card.evidence],
  );

  return (
    <>
      {files.length > 1 && (
        <select
          className="file-picker"
          aria-label="File"
          value={current?.path ?? ""}
          onChange={(event) => jumpTo(event.target.value)}
        >
          {files.map(({ path }, at) => (
            <option key={path} value={path}>
              {viewed.has(path) ? "✓ " : ""}
              {at + 1} of {plural(files.length, "file")}: {path}
            </option>
          ))}
        </select>
      )}
      <div className="frame">
        {tree}
        <section ref={scroller} className="pane flush diff" aria-label="Diff" onKeyDown={jumpToEnds}>
          <div className="virtual" style={{ height: virtual.getTotalSize() }}>
            {virtual.getVirtualItems().map(({ index, key, start }) => {
              const isStuck = index === current?.index;
              return (
                <div
                  key={key}
                  ref={virtual.measureElement}
                  data-index={index}
                  className={isStuck ? "stuck" : undefined}
                  style={{ top: isStuck ? 0 : start }}
                >
                  {draw(rows[index] as Row)}
                </div>
              );
            })}
          </div>
        </section>
      </div>
    </>
  );
}
