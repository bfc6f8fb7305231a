// The files that were ticked as viewed. A tick lasts until that file's change is another.

import { useMemo } from "react";
import { useKept } from "../lib/store";
import type { CardDiff, File } from "./queries";

function fingerprint(file: File, commit: string): string {
  if (file.omitted) return commit;
  let hash = 0;
  for (const { lines } of file.hunks)
    for (const { kind, text } of lines)
      if (kind !== "context")
        for (const letter of kind + text) hash = (Math.imul(hash, 31) + (letter.codePointAt(0) ?? 0)) | 0;
  return `${file.status} ${file.new_mode} ${hash}`;
}

export function useViewed({ card, commit, files }: CardDiff) {
  const [ticks, keep] = useKept<string[]>(`viewed of ${card}`, []);
  const viewed = useMemo(() => {
    const paths = new Set(ticks.map((tick) => tick.split("\0")[0]));
    const isTicked = (file: File) =>
      paths.has(file.path) && ticks.includes(`${file.path}\0${fingerprint(file, commit)}`);
    return new Set(files.filter(isTicked).map(({ path }) => path));
  }, [ticks, files, commit]);
  function toggle(path: string) {
    const tick = `${path}\0${fingerprint(files.find((file) => file.path === path) as File, commit)}`;
    keep((latest) => (latest.includes(tick) ? latest.filter((each) => each !== tick) : [...latest, tick]));
  }
  return { viewed, toggle };
}
