import type { Schemas } from "../api/client";

export type File = Schemas["FileDiff"];
type Line = Schemas["DiffLine"];
export type Row =
  | { kind: "file" | "omitted"; file: File }
  | { kind: "hunk"; header: string }
  | { kind: "line"; path: string; line: Line; counterpart?: Line };

export function rowsOf(files: File[], folded: Set<string>): Row[] {
  return files.flatMap((file): Row[] => {
    if (folded.has(file.path)) return [{ kind: "file", file }];
    const body = file.hunks.flatMap(({ header, lines }): Row[] => {
      const pairs = counterparts(lines);
      const rows = lines.map(
        (line): Row => ({ kind: "line", path: file.path, line, counterpart: pairs.get(line) }),
      );
      return [{ kind: "hunk", header }, ...rows];
    });
    return [{ kind: "file", file }, ...(file.omitted ? [{ kind: "omitted", file } as const] : body)];
  });
}

/** Where some lines are replaced by as many, each is taken for an edit of the other. */
function counterparts(lines: Line[]): Map<Line, Line> {
  const pairs = new Map<Line, Line>();
  const letters = lines.map(({ kind }) => kind[0]).join("");
  for (const { index, 1: removed = "", 2: added = "" } of letters.matchAll(/(r+)(a*)/g)) {
    if (removed.length !== added.length) continue;
    for (let at = index; at < index + added.length; at++) {
      const [before, after] = [lines[at], lines[at + added.length]] as [Line, Line];
      pairs.set(before, after).set(after, before);
    }
  }
  return pairs;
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
