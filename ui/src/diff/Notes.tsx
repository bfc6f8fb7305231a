// The comments in a diff: yours, those of your last review, and the reviewer's.

import { useEffect, useMemo, useRef } from "react";
import { type Card, useCardContext } from "../card/queries";
import { OWNS_KEYS } from "../lib/keys";
import { Button } from "../parts/controls";
import { Markdown } from "../text/Markdown";
import { numberOf, sideOf } from "./anchors";
import { type Comments, commentsIn } from "./comments";
import type { Note, Row } from "./rows";

export function useNotes(card: Card, comments: Comments, commit: string): Note[] {
  const said = useCardContext(card.id).data?.follow_ups;
  const review = card.evidence?.commit === commit ? card.evidence.review : null;
  // Typing changes no place, and so lays out nothing anew.
  const places = JSON.stringify(comments.all.map(({ text, ...place }) => place));
  return useMemo(() => {
    const earlier = said?.map(({ text }) => commentsIn(text)).findLast((some) => some.length > 0) ?? [];
    return [
      ...(review?.comments ?? []).map(
        ({ file, line, text }, at): Note => ({
          by: "reviewer",
          id: `reviewer ${at}`,
          heading: `${review?.agent}, as reviewer`,
          path: file,
          line: line ?? undefined,
          text,
        }),
      ),
      ...earlier.map(
        (each, at): Note => ({
          ...each,
          by: "you, earlier",
          id: `earlier ${at}`,
          heading: "You, in your last review",
        }),
      ),
      ...JSON.parse(places).map((place: Note): Note => ({ ...place, by: "you" })),
    ];
  }, [said, review, places]);
}

type Props = {
  row: Extract<Row, { kind: "note" }>;
  comments: Comments;
  /** The comment that is being typed. */
  open?: string;
  onOpen: (id?: string) => void;
};

export function NoteRow({ row: { note, at }, ...props }: Props) {
  const line = at ? `${sideOf(at) === "old" ? "removed line" : "line"} ${numberOf(at)}` : "an earlier line";
  return (
    <div className="remark" data-by={note.by}>
      {note.by !== "you" && <strong>{note.heading}</strong>}
      {!at && (
        <small>
          On {note.path}
          {note.code === undefined
            ? note.line && `:${note.line}`
            : ", at a line that is not shown or has changed:"}{" "}
          {note.code && <code>{note.code}</code>}
        </small>
      )}
      {note.by === "you" ? (
        <Typing id={note.id} label={`Your comment on ${line} of ${note.path}`} {...props} />
      ) : note.by === "reviewer" ? (
        <Markdown text={note.text} />
      ) : (
        <p className="text">{note.text}</p>
      )}
    </div>
  );
}

function Typing({ id, label, comments, open, onOpen }: Omit<Props, "row"> & { id: string; label: string }) {
  const field = useRef<HTMLTextAreaElement>(null);
  const text = comments.all.find((each) => each.id === id)?.text ?? "";
  const isOpen = open === id;
  const close = () => {
    onOpen(undefined);
    field.current?.blur();
    if (!text.trim()) comments.drop(id);
  };
  useEffect(() => {
    if (!isOpen) return;
    field.current?.focus();
    // After a click beside the box, what is typed still belongs to it and is no shortcut.
    const takeBack = (event: KeyboardEvent) => {
      const isTyping = event.key.length === 1 || event.key === "Backspace" || event.key === "Escape";
      if (!isTyping || event.ctrlKey || event.metaKey || (event.target as Element).closest(OWNS_KEYS)) return;
      event.stopPropagation();
      field.current?.focus();
    };
    addEventListener("keydown", takeBack, true);
    return () => removeEventListener("keydown", takeBack, true);
  }, [isOpen]);

  return (
    <div className="row">
      <textarea
        ref={field}
        aria-label={label}
        placeholder="What should change here? All comments go back as one follow-up."
        value={text}
        onFocus={() => onOpen(id)}
        onChange={(event) => comments.write(id, event.target.value)}
        onKeyDown={({ key, ctrlKey, metaKey }) =>
          (key === "Escape" || (key === "Enter" && (ctrlKey || metaKey))) && close()
        }
      />
      {isOpen && <Button onClick={close}>Done</Button>}
    </div>
  );
}
