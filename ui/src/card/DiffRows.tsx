import { ChevronDown, ChevronRight } from "lucide-react";
import { memo } from "react";
import { LineCounts } from "../parts/git";
import { Pill } from "../parts/Pill";
import type { Comments, Place } from "./comments";
import { edited, type File, type Row } from "./rows";
import { tokens } from "./syntax";

/** These would make code read differently from how it runs. */
const REORDERING = /[\u202a-\u202e\u2066-\u2069]/g;
const SIGNS = { added: "+", removed: "−", context: "", note: "" };

export function FileHeading({
  file,
  isFolded,
  onFold,
}: {
  file: File;
  isFolded: boolean;
  onFold: (path: string) => void;
}) {
  const { path, old_path, status, old_mode, new_mode } = file;
  return (
    <button type="button" className="file" aria-expanded={!isFolded} onClick={() => onFold(path)}>
      {isFolded ? <ChevronRight /> : <ChevronDown />}
      <strong className="clip">{old_path ? `${old_path} → ${path}` : path}</strong>
      {status !== "modified" && <Pill>{status}</Pill>}
      {old_mode !== new_mode && new_mode && (old_mode || new_mode !== "100644") && (
        <Pill tone="warn">mode {new_mode}</Pill>
      )}
      <LineCounts {...file} />
    </button>
  );
}

type LineProps = Extract<Row, { kind: "line" }> & { comments: Comments; mayComment: boolean };

export const CodeLine = memo(({ path, line, counterpart, comments, mayComment }: LineProps) => {
  const place: Place = {
    path,
    side: line.new === null ? "old" : "new",
    line: line.new ?? line.old ?? 0,
    code: line.text,
  };
  const name = `${place.side === "old" ? "removed line" : "line"} ${place.line} of ${path}`;
  const comment = comments.at(place);
  return (
    <>
      <div className="line" data-kind={line.kind}>
        <button
          type="button"
          className="gutter"
          disabled={!mayComment || line.kind === "note"}
          aria-label={`Comment on ${name}`}
          onClick={() => comment || comments.put(place, "")}
        >
          <span>{line.old}</span>
          <span>{line.new}</span>
        </button>
        <span className="sign">{SIGNS[line.kind]}</span>
        <Code path={path} text={line.text} other={counterpart?.text} />
      </div>
      {comment && (
        <div className="remark">
          <textarea
            // biome-ignore lint/a11y/noAutofocus: a blank comment is one that was just asked for
            autoFocus={comment.text === ""}
            aria-label={`Your comment on ${name}`}
            placeholder="What should change here? All comments go back as one follow-up."
            value={comment.text}
            onChange={(event) => comments.put(place, event.target.value)}
            onBlur={() => comment.text.trim() || comments.drop(place)}
            onKeyDown={(event) => event.key === "Escape" && event.currentTarget.blur()}
          />
        </div>
      )}
    </>
  );
});

const Code = memo(({ path, text, other }: { path: string; text: string; other?: string }) => {
  const all = tokens(path, text);
  const coloured = (from: number, to: number) =>
    all
      .filter(({ start, end }) => end > from && start < to)
      .map(({ start, end, kind }) => (
        <span key={start} className={kind}>
          {text.slice(Math.max(start, from), Math.min(end, to)).replace(REORDERING, "\ufffd")}
        </span>
      ));
  const [from, to] = edited(text, other ?? text);
  return (
    <code>
      {coloured(0, from)}
      {from < to && <mark>{coloured(from, to)}</mark>}
      {coloured(to, text.length)}
    </code>
  );
});
