import { X } from "lucide-react";
import { store } from "../lib/store";
import { ErrorText, Message } from "../text/Message";

type Toast = { text: string | Error; tone?: "bad"; href?: string };

const LIFE = 5000;
const shown = store<(Toast & { id: number })[]>([]);
const dismiss = (id: number) => shown.set(shown.get().filter((each) => each.id !== id));
let last = 0;

/** A refusal stays until it is dismissed. */
export function toast(news: Toast) {
  const id = ++last;
  shown.set([...shown.get().slice(-2), { ...news, id }]);
  if (!news.tone) setTimeout(() => dismiss(id), LIFE);
}

export function Toasts() {
  return (
    <div className="toasts" aria-live="polite">
      {shown.use().map(({ id, text, tone, href }) => (
        <div key={id} className="toast" data-tone={tone}>
          <span className="grow">
            {text instanceof Error ? <ErrorText error={text} /> : <Message text={text} />}
          </span>
          {href && <a href={href}>Open</a>}
          <button type="button" className="icon" aria-label="Dismiss" onClick={() => dismiss(id)}>
            <X />
          </button>
        </div>
      ))}
    </div>
  );
}
