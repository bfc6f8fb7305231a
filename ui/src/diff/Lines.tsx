import { memo } from "react";
import { numberOf, sideOf } from "./anchors";
import type { Line } from "./queries";
import { edited, type Row } from "./rows";
import { tokens } from "./syntax";

/** These would make code read differently from how it runs. */
const REORDERING = /[\u202a-\u202e\u2066-\u2069]/g;
const SIGNS = { added: "+", removed: "−", context: "", note: "" };

export type OnComment = (path: string, all: Line[], line: Line) => void;
type Props = { row: Extract<Row, { kind: "line" | "pair" }>; onComment?: OnComment };

export const CodeRow = memo(({ row, onComment }: Props) => {
  const { path } = row.file;
  const half = (line: Line | undefined, other: Line | undefined, sides: ("old" | "new")[]) => {
    if (!line) return <div className="line" data-kind="none" />;
    const name = `${sideOf(line) === "old" ? "removed line" : "line"} ${numberOf(line)} of ${path}`;
    return (
      <div className="line" data-kind={line.kind}>
        <button
          type="button"
          className="gutter"
          disabled={!onComment || line.kind === "note"}
          aria-label={`Comment on ${name}`}
          onClick={() => onComment?.(path, row.all, line)}
        >
          {sides.map((side) => (
            <span key={side} data-number={line[side]} />
          ))}
        </button>
        <span className="sign">{SIGNS[line.kind]}</span>
        <Code path={path} text={line.text} other={other?.text} />
      </div>
    );
  };
  if (row.kind === "line") return half(row.line, row.counterpart, ["old", "new"]);
  return (
    <div className="pair">
      {half(row.left, row.isEdit ? row.right : undefined, ["old"])}
      {half(row.right, row.isEdit ? row.left : undefined, ["new"])}
    </div>
  );
});

const Code = memo(({ path, text: raw, other = raw }: { path: string; text: string; other?: string }) => {
  // A carriage return is drawn only where it is the difference.
  const text = raw.replace(/\r$/, other.endsWith("\r") ? "" : "␍");
  const all = tokens(path, text);
  const coloured = (from: number, to: number) =>
    all
      .filter(({ start, end }) => end > from && start < to)
      .map(({ start, end, kind }) => (
        <span key={start} className={kind}>
          {text.slice(Math.max(start, from), Math.min(end, to)).replace(REORDERING, "\ufffd")}
        </span>
      ));
  const [from, to] = edited(text, other.replace(/\r$/, ""));
  return (
    <code>
      {coloured(0, from)}
      {from < to && <mark>{coloured(from, to)}</mark>}
      {coloured(to, text.length)}
    </code>
  );
});
