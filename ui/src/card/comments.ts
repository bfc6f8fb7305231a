// Comments on a diff's lines. They stay in this browser until they are sent, as one follow-up.

import { useKept } from "../lib/store";

export type Place = { path: string; side: "old" | "new"; line: number; code: string };
export type Comment = Place & { text: string };
export type Comments = ReturnType<typeof useComments>;

/** The code is part of it, so that a comment never shows under another line after the file has changed. */
export const placeKey = ({ path, side, line, code }: Place) => JSON.stringify([path, side, line, code]);

export function useComments(card: number) {
  const [all, keep] = useKept<Comment[]>(`comments of ${card}`, []);
  const without = (place: Place) => all.filter((each) => placeKey(each) !== placeKey(place));
  return {
    written: all.filter(({ text }) => text.trim()),
    at: (place: Place) => all.find((each) => each.line === place.line && placeKey(each) === placeKey(place)),
    put: (place: Place, text: string) => keep([...without(place), { ...place, text }]),
    drop: (place: Place) => keep(without(place)),
    clear: () => keep([]),
  };
}

export function followUp(words: string, comments: Comment[]): string {
  const remarks = comments
    .toSorted((a, b) => a.path.localeCompare(b.path) || a.line - b.line)
    .map(({ path, side, line, code, text }) => {
      const where = side === "old" ? `${path}, removed line ${line}` : `${path}:${line}`;
      return `${where}\n> ${code}\n${text}`;
    });
  const parts = [words.trim(), remarks.length > 0 && "Comments on your changes:", ...remarks];
  return parts.filter(Boolean).join("\n\n");
}
