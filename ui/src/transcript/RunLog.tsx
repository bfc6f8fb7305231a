import { useVirtualizer } from "@tanstack/react-virtual";
import { ArrowDown, ChevronRight } from "lucide-react";
import { memo, type ReactNode, useLayoutEffect, useRef, useState } from "react";
import type { Schemas } from "../api/client";
import { useIsOffline } from "../api/queries";
import { plural } from "../lib/format";
import { jumpToEnds } from "../lib/keys";
import { Button } from "../parts/controls";
import { Failure } from "../parts/Loaded";
import { Scrolling } from "../parts/layout";
import { outcomeTone } from "../parts/states";
import { Markdown } from "../text/Markdown";
import { type Block, useLog } from "./log";

const LINE_HEIGHT = 19;
const FOLDED = { lines: 8, letters: 1200 };
const NEAR_END = 40;

type Props = { run: Schemas["RunView"]; before: ReactNode; after: ReactNode };

export function RunLog({ run, before, after }: Props) {
  const isOffline = useIsOffline(run.runner);
  const log = useLog(run);
  const blocks = log.data?.blocks ?? [];
  const scroller = useRef<HTMLDivElement>(null);
  const lastTop = useRef(0);
  const [follows, setFollows] = useState(true);
  const rows = useVirtualizer({
    count: blocks.length + 1,
    getScrollElement: () => scroller.current,
    estimateSize: (index) => (blocks[index - 1]?.lines ?? 3) * LINE_HEIGHT,
    overscan: 2,
  });
  useLayoutEffect(() => {
    if (follows) scroller.current?.scrollTo(0, scroller.current.scrollHeight);
  });
  const onScroll = () => {
    const { scrollTop, scrollHeight, clientHeight } = scroller.current as HTMLDivElement;
    if (scrollHeight - scrollTop - clientHeight < NEAR_END) setFollows(true);
    else if (scrollTop < lastTop.current) setFollows(false);
    lastTop.current = scrollTop;
  };

  return (
    <div className="frame">
      <Scrolling
        ref={scroller}
        className="pane log"
        label="Transcript"
        onScroll={onScroll}
        onKeyDown={(event) => {
          jumpToEnds(event);
          // At once, or a piece of the log that arrives before the scroll event would undo the jump.
          if (event.defaultPrevented) onScroll();
        }}
      >
        {Boolean(blocks[0]?.id) && (
          <p className="dim">The beginning is left out here; tilldawn logs has it.</p>
        )}
        <div className="virtual" style={{ height: rows.getTotalSize() }}>
          {rows.getVirtualItems().map(({ index, start }) => {
            const block = blocks[index - 1];
            return (
              <div
                key={block?.id ?? "prompt"}
                ref={rows.measureElement}
                data-index={index}
                style={{ top: start }}
              >
                {block ? <Entry block={block} /> : before}
              </div>
            );
          })}
        </div>
        <Failure error={log.error} />
        {(log.isPending || log.data?.isBehind) && <p className="dim">Loading…</p>}
        {log.data && !run.outcome && (
          <p data-tone={isOffline ? "warn" : "busy"}>
            {isOffline ? `${run.runner} is offline, so this may not be the end` : "The run is under way"}
          </p>
        )}
        {run.error && (
          <p className="note" data-tone={outcomeTone(run.outcome)}>
            {run.error}
          </p>
        )}
        {after}
      </Scrolling>
      {!follows && (
        <Button onClick={() => setFollows(true)}>
          <ArrowDown /> To the end
        </Button>
      )}
    </div>
  );
}

/** Exactly as the agent gets it: Markdown would turn `__init__.py` into bold, and can hide text. */
export const Prompt = ({ text, label }: { text: string; label?: string }) => (
  <div className="entry" data-kind="prompt">
    {label && <small>{label}</small>}
    <Folded text={text} />
  </div>
);

const Entry = memo(({ block: { kind, text } }: { block: Block }) => (
  <div className="entry" data-kind={kind}>
    {kind === "tool" && <ChevronRight />}
    {kind === "tool" || kind === "result" ? (
      <Folded text={text.trimEnd()} />
    ) : kind === "message" ? (
      <Markdown text={text} />
    ) : (
      <p>{text}</p>
    )}
  </div>
));

function Folded({ text }: { text: string }) {
  const [isOpen, setOpen] = useState(false);
  const head = text.slice(0, FOLDED.letters).split("\n").slice(0, FOLDED.lines).join("\n");
  return (
    <div className="grow">
      <p>{isOpen ? text : head}</p>
      {head !== text && (
        <button type="button" className="link" onClick={() => setOpen(!isOpen)}>
          {isOpen ? "Show less" : `Show all ${plural(text.split("\n").length, "line")}`}
        </button>
      )}
    </div>
  );
}
