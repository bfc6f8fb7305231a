// A run's log, read piece by piece and followed while the run lasts.

import { useQuery } from "@tanstack/react-query";
import { answer, api, type Schemas } from "../api/client";
import { cache } from "../api/live";

export type Block = { id: number; kind: Schemas["Entry"]["kind"]; text: string; lines: number };
type Log = { blocks: Block[]; offset: number; isComplete: boolean; isBehind: boolean };

const LINES_IN_BLOCK = 40;
const MOST_BLOCKS = 20_000;
const FOLLOW_EVERY = 700;
/** A piece this large was probably not the last. */
const FULL_PIECE = 1 << 16;
// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's codes begin with ESC
const TERMINAL_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;

/** Lines of plain output are joined, so that a long log makes few rows. */
function extend(before: Block[], entries: Schemas["Entry"][]): Block[] {
  const blocks = [...before];
  for (const { kind, text: raw } of entries) {
    const text = raw.replace(TERMINAL_CODES, "");
    const last = blocks.at(-1);
    const isPlain = kind === "output" || kind === "stderr";
    if (isPlain && last?.kind === kind && last.lines < LINES_IN_BLOCK) {
      blocks[blocks.length - 1] = { ...last, text: `${last.text}\n${text}`, lines: last.lines + 1 };
    } else {
      blocks.push({ id: (last?.id ?? -1) + 1, kind, text, lines: text.split("\n").length });
    }
  }
  return blocks.slice(-MOST_BLOCKS);
}

export function useLog({ id: run_id, ended_at }: Schemas["RunView"]) {
  const queryKey = ["log", run_id];
  return useQuery({
    queryKey,
    queryFn: async (): Promise<Log> => {
      const { blocks, offset: after } = cache.getQueryData<Log>(queryKey) ?? { blocks: [], offset: 0 };
      const { entries, offset, complete } = await answer(
        api.GET("/api/runs/{run_id}/log", { params: { path: { run_id }, query: { after } } }),
      );
      return {
        blocks: entries.length > 0 ? extend(blocks, entries) : blocks,
        offset,
        isComplete: complete,
        isBehind: offset - after > FULL_PIECE,
      };
    },
    refetchInterval: ({ state: { data, error } }) => {
      if (data?.isComplete) return false;
      return (ended_at || data?.isBehind) && !error ? 1 : FOLLOW_EVERY;
    },
    structuralSharing: false,
    gcTime: 30_000,
  });
}
