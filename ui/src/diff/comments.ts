// Comments on a diff's lines. They stay in this browser until they are sent, as one follow-up.

import { useMemo } from "react";
import { cache } from "../api/live";
import { randomKey } from "../lib/format";
import { useKept } from "../lib/store";
import { type Anchor, locate } from "./anchors";
import { type Compared, diffQuery } from "./queries";

export type Comment = Anchor & { id: string; commit?: string; text: string };
export type Comments = ReturnType<typeof useComments>;

const HEADING = "Comments on your changes:";
const GONE = ", in a line that has changed since";
const PLACE = new RegExp(`\\n\\n(.+?)(?::(\\d+)|, removed line (\\d+)|${GONE})\\n> ?(.*)\\n`, "g");

const wordsKey = (card: number) => `follow-up to ${card}`;
const commentsKey = (card: number) => `comments of ${card}`;
export const hasUnsent = (card: number) =>
  [wordsKey, commentsKey].some((key) => localStorage.getItem(key(card)));

export function useComments(card: number) {
  const [kept, keep] = useKept<Comment[]>(commentsKey(card), []);
  const [words, setWords] = useKept(wordsKey(card), "");
  const all = useMemo(() => kept.map(withId), [kept]);
  const change = (edit: (latest: Comment[]) => Comment[]) => keep((latest) => edit(latest.map(withId)));
  const written = all.filter(({ text }) => text.trim());
  return {
    all,
    written,
    words,
    setWords,
    isEmpty: written.length === 0 && !words.trim(),
    add(anchor: Anchor, commit: string) {
      const id = randomKey();
      change((latest) => [...latest.filter(({ text }) => text.trim()), { ...anchor, id, commit, text: "" }]);
      return id;
    },
    write: (id: string, text: string) =>
      change((latest) => latest.map((each) => (each.id === id ? { ...each, text } : each))),
    drop: (id: string) => change((latest) => latest.filter((each) => each.id !== id)),
    clear() {
      keep([]);
      setWords("");
    },
    /** Afterwards only what was sent is gone: more may have been typed meanwhile. */
    async send<T>(take: Compared["take"], deliver: (text: string) => Promise<T>): Promise<T> {
      const delivered = await deliver(followUp(words, await renumbered(card, take, written)));
      change((latest) =>
        latest.filter(({ id, text }) => !written.some((sent) => sent.id === id && sent.text === text)),
      );
      setWords((latest) => (latest.startsWith(words) ? latest.slice(words.length).trimStart() : latest));
      return delivered;
    },
  };
}

/** Those that an earlier release left in the browser have none. */
const withId = (comment: Comment) =>
  comment.id ? comment : { ...comment, id: `${comment.path}:${comment.line}` };

/** With the numbers that their lines have now, since a run may have moved them. */
async function renumbered(card: number, take: Compared["take"], comments: Comment[]): Promise<Comment[]> {
  if (comments.length === 0) return [];
  const { commit, files } = await cache.fetchQuery({ ...diffQuery(card, { take }), staleTime: 0 });
  return comments.map((comment) => {
    if (comment.commit === commit) return comment;
    const lines = files.find(({ path }) => path === comment.path)?.hunks.flatMap((hunk) => hunk.lines);
    return { ...comment, line: locate(comment, lines ?? [])?.[comment.side ?? "new"] ?? undefined };
  });
}

export function followUp(words: string, comments: Comment[]): string {
  const remarks = comments
    .toSorted((a, b) => a.path.localeCompare(b.path) || (a.line ?? 0) - (b.line ?? 0))
    .map(({ path, side, line, code, text }) => {
      const where = line === undefined ? GONE : side === "old" ? `, removed line ${line}` : `:${line}`;
      return `${path}${where}\n> ${code?.trimEnd()}\n${text.trim()}`;
    });
  return [words.trim(), remarks.length > 0 && HEADING, ...remarks].filter(Boolean).join("\n\n");
}

/** Reads the comments back out of a follow-up, so that every device shows them. */
export function commentsIn(sent: string): (Anchor & { text: string })[] {
  const remarks = sent.includes(HEADING) ? sent.slice(sent.indexOf(HEADING)) : "";
  const places = [...remarks.matchAll(PLACE)];
  return places.map(({ 0: whole, 1: path = "", 2: line, 3: removed, 4: code, index }, at) => ({
    path,
    line: Number(line ?? removed) || undefined,
    code,
    text: remarks.slice(index + whole.length, places[at + 1]?.index),
  }));
}
