// Finds the line that a comment was written on, after the file may have changed.

import type { Line } from "./queries";

export type Anchor = {
  path: string;
  /** Without it, the line may be on either side, as for a comment of an earlier review. */
  side?: "old" | "new";
  line?: number;
  /** Without it, the number alone counts. */
  code?: string;
  /** The lines above and below, which tell apart lines that read the same. */
  around?: (string | null)[];
};

/** A shorter line, such as a closing bracket, is not recognised without its surroundings. */
const MIN_DISTINCT = 4;

export const sideOf = (line: Line) => (line.new === null ? "old" : "new");
export const numberOf = (line: Line) => line.new ?? line.old ?? 0;
const same = (one?: string | null, other?: string) =>
  typeof one === "string" && one.trimEnd() === other?.trimEnd();

export function anchorAt(path: string, lines: Line[], line: Line): Anchor {
  const side = sideOf(line);
  const ofSide = lines.filter((each) => each[side] !== null);
  const at = ofSide.indexOf(line);
  const around = [ofSide[at - 1]?.text ?? null, ofSide[at + 1]?.text ?? null];
  return { path, side, line: numberOf(line), code: line.text, around };
}

/** Undefined if the line is gone, or cannot be told from others. */
export function locate({ side, line: number, code, around = [] }: Anchor, lines: Line[]): Line | undefined {
  const ofSide = lines.filter((line) => !side || line[side] !== null);
  if (code === undefined) return ofSide.find((line) => line.new === number);
  const alike = ofSide.flatMap((line, at) => {
    if (!same(code, line.text)) return [];
    const neighbours =
      Number(same(around[0], ofSide[at - 1]?.text)) + Number(same(around[1], ofSide[at + 1]?.text));
    const hasStayed = side ? line[side] === number : line.old === number || line.new === number;
    return { line, likeness: 2 * neighbours + Number(hasStayed) };
  });
  const [best, second] = alike.toSorted((a, b) => b.likeness - a.likeness);
  if (!best || best.likeness === second?.likeness) return undefined;
  return best.likeness > 0 || code.trim().length >= MIN_DISTINCT ? best.line : undefined;
}
