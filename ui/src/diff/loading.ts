// What a diff fetches only when it is asked to: large files, and the lines around a hunk.

import { type UseQueryResult, useQueries } from "@tanstack/react-query";
import { useCallback, useMemo, useState } from "react";
import { type CardDiff, type Compared, largeFileQuery, linesQuery } from "./queries";
import type { Revealed } from "./rows";

type Asked = { of: string; large: string[]; revealed: Record<string, Revealed> };

/** Answers by the path that they are for. */
function useByPath<T>(paths: string[]) {
  return useCallback(
    (answers: UseQueryResult<T>[]) =>
      new Map(
        answers.map(({ data, error, isPending, refetch }, at) => [
          paths[at],
          { data, error, isPending, refetch },
        ]),
      ),
    [paths],
  );
}

export function useMore(diff: CardDiff, compared: Compared) {
  const of = `${diff.since} ${diff.commit}`;
  const nothing = useMemo((): Asked => ({ of, large: [], revealed: {} }), [of]);
  const [latest, setAsked] = useState(nothing);
  // What was asked of one commit says nothing about the next.
  const asked = latest.of === of ? latest : nothing;
  const widened = useMemo(() => Object.keys(asked.revealed), [asked.revealed]);
  const large = useQueries({
    queries: asked.large.map((path) => largeFileQuery(diff, compared, path)),
    combine: useByPath<CardDiff>(asked.large),
  });
  const texts = useQueries({
    queries: widened.map((path) => linesQuery(diff, compared, path)),
    combine: useByPath<string[]>(widened),
  });
  const files = useMemo(
    () =>
      diff.files.map(
        (file) => large.get(file.path)?.data?.files.find(({ path }) => path === file.path) ?? file,
      ),
    [diff.files, large],
  );
  return {
    files,
    large,
    texts,
    revealed: asked.revealed,
    showLarge: (path: string) =>
      large.get(path)?.refetch() ?? setAsked({ ...asked, large: [...asked.large, path] }),
    reveal(path: string, gap: number, top: number, bottom: number) {
      if (texts.get(path)?.error) texts.get(path)?.refetch();
      const [above, below] = asked.revealed[path]?.[gap] ?? [0, 0];
      const own: Revealed = { ...asked.revealed[path], [gap]: [above + top, below + bottom] };
      setAsked({ ...asked, revealed: { ...asked.revealed, [path]: own } });
    },
  };
}
