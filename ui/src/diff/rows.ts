// Lays a diff out as one flat list of rows, of which only those in view are drawn.

import { type Anchor, locate } from "./anchors";
import type { File, Line } from "./queries";

export type Note = Anchor & { id: string } & (
    | { by: "you" }
    | { by: "you, earlier" | "reviewer"; text: string; heading: string }
  );
export type Gap = { index: number; hidden?: number; header: string; isFirst: boolean; isLast: boolean };
export type Row = { key: string } & (
  | { kind: "file" | "omitted" | "image"; file: File }
  | { kind: "gap"; file: File; gap: Gap }
  | { kind: "line"; file: File; all: Line[]; line: Line; counterpart?: Line }
  | { kind: "pair"; file: File; all: Line[]; left?: Line; right?: Line; isEdit: boolean }
  | { kind: "note"; note: Note; at?: Line }
);
/** For each gap between hunks, how many lines are shown from its top and from its bottom. */
export type Revealed = Record<number, [number, number]>;
export type Shown = { isSplit: boolean; notes: Note[]; revealed?: Revealed; text?: string[] };

const CONTEXT = 3;
const IMAGES: Record<string, string> = { jpg: "jpeg", svg: "svg+xml", ico: "x-icon" };

export function imageType(path: string) {
  const ending = /\.(png|jpe?g|gif|webp|avif|bmp|ico|svg)$/i.exec(path)?.[1]?.toLowerCase();
  return ending && `image/${IMAGES[ending] ?? ending}`;
}

export function rowsOf(file: File, { isSplit, notes, revealed, text }: Shown): Row[] {
  const parts = withContext(file, revealed ?? {}, text);
  const all = parts.flatMap((part) => (Array.isArray(part) ? part : []));
  const placed = notes.map((note): Row & { kind: "note" } => ({
    kind: "note",
    key: note.id,
    note,
    at: locate(note, all),
  }));
  const under = (...lines: (Line | undefined)[]) => placed.filter(({ at }) => at && lines.includes(at));
  const keyOf = (line?: Line) => `${file.path} ${line?.kind} ${line?.old} ${line?.new}`;
  const rows: Row[] = placed.filter(({ at }) => !at);
  if (imageType(file.path)) rows.push({ kind: "image", key: `image ${file.path}`, file });
  if (file.omitted && !imageType(file.path))
    rows.push({ kind: "omitted", key: `omitted ${file.path}`, file });
  for (const part of parts) {
    if (!Array.isArray(part))
      rows.push({ kind: "gap", key: `gap ${part.index} ${file.path}`, file, gap: part });
    else
      for (const { removed, added } of blocks(part)) {
        const isEdit = removed !== added && removed.length === added.length;
        const keyAt = (line?: Line) =>
          line?.kind === "note" ? `${file.path} note ${rows.length}` : keyOf(line);
        if (isSplit && file.status !== "added" && file.status !== "deleted")
          for (let at = 0; at < Math.max(removed.length, added.length); at++) {
            const [left, right] = [removed[at], added[at]];
            rows.push(
              { kind: "pair", key: keyAt(right ?? left), file, all, left, right, isEdit },
              ...under(left, right),
            );
          }
        else
          for (const [at, line] of (removed === added ? added : [...removed, ...added]).entries()) {
            const counterpart = isEdit ? (added[at] ?? removed[at - added.length]) : undefined;
            rows.push({ kind: "line", key: keyAt(line), file, all, line, counterpart }, ...under(line));
          }
      }
  }
  return rows;
}

/** Stretches of removed lines with those added in their place. Unchanged lines are on both sides. */
function blocks(lines: Line[]) {
  const letters = lines.map(({ kind }) => kind[0]).join("");
  return [...letters.matchAll(/(r+n?)(a*n?)|()(a+n?)|[cn]+/g)].map(
    ({ index, 0: whole, 1: removed, 3: none }) => {
      const stretch = lines.slice(index, index + whole.length);
      const count = (removed ?? none)?.length;
      return count === undefined
        ? { removed: stretch, added: stretch }
        : { removed: stretch.slice(0, count), added: stretch.slice(count) };
    },
  );
}

/** The hunks, the unchanged lines between them that were asked for, and the gaps that remain. */
function withContext({ hunks, status }: File, revealed: Revealed, text?: string[]): (Line[] | Gap)[] {
  const parts: (Line[] | Gap)[] = [];
  const fill = (index: number, after: number, before: number | undefined, shift: number, header = "") => {
    const size = before === undefined ? undefined : before - after - 1;
    const [wantedTop, wantedBottom] = (text && revealed[index]) ?? [0, 0];
    const top = Math.min(wantedTop, size ?? 0);
    const bottom = Math.min(wantedBottom, (size ?? 0) - top);
    const lines = (from: number, count: number) =>
      (text ?? [])
        .slice(from - 1, from - 1 + count)
        .map((each, at): Line => ({ kind: "context", old: from + at + shift, new: from + at, text: each }));
    const hidden = size === undefined ? undefined : size - top - bottom;
    parts.push(lines(after + 1, top));
    if (hidden !== 0)
      parts.push({ index, hidden, header, isFirst: index === 0, isLast: index === hunks.length });
    parts.push(lines((before ?? 0) - bottom, bottom));
  };
  let last: Line | undefined;
  for (const [index, { header, lines }] of hunks.entries()) {
    const [first] = lines;
    if (first?.old && first.new)
      fill(index, last?.new ?? 0, first.new, first.old - first.new, header.replace(/^@@.*?@@ ?/, ""));
    parts.push(lines);
    last = lines.at(-1);
  }
  const ending = hunks.at(-1)?.lines.slice(-CONTEXT) ?? [];
  const mayGoOn =
    status !== "deleted" && ending.length === CONTEXT && ending.every(({ kind }) => kind === "context");
  if (mayGoOn && last?.old && last.new)
    fill(hunks.length, last.new, text && text.length + 1, last.old - last.new);
  return parts;
}

/** Such as "CRLF → LF", if lines differ in nothing but their ends. */
export function changedLineEnds({ hunks }: File): string | undefined {
  for (const { removed, added } of hunks.flatMap(({ lines }) => blocks(lines))) {
    const [before, after] = [removed[0]?.text, added[0]?.text];
    if (before === `${after}\r`) return "CRLF → LF";
    if (after === `${before}\r`) return "LF → CRLF";
  }
}

const words = (text: string): string[] => text.match(/\w+|./gsu) ?? [];

/** Where a line begins to differ from its counterpart, and where it stops. */
export function edited(text: string, other: string): [number, number] {
  const [ours, theirs] = [words(text), words(other)];
  const most = Math.min(ours.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < most && ours[head] === theirs[head]) head++;
  while (head + tail < most && ours.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
  return [head, ours.length - tail].map((count) => ours.slice(0, count).join("").length) as [number, number];
}
