import type { UseQueryResult } from "@tanstack/react-query";
import { Check, Copy, type LucideIcon } from "lucide-react";
import { type ComponentProps, type ReactNode, useEffect, useState, useSyncExternalStore } from "react";
import { clock, duration } from "../lib/format";
import { cardLink } from "../lib/route";

export type Tone = "good" | "bad" | "warn" | "busy" | "ask" | "quiet";

export function Button({ kind, ...rest }: ComponentProps<"button"> & { kind?: "primary" | "danger" }) {
  return <button type="button" className={`button ${kind ?? ""}`} {...rest} />;
}

export function Pill({ tone = "quiet", ...rest }: ComponentProps<"span"> & { tone?: Tone }) {
  return <span className="pill" data-tone={tone} {...rest} />;
}

export function Failure({ error }: { error: Error | null }) {
  return (
    error && (
      <p className="note" data-tone="bad" role="alert">
        {error.message}
      </p>
    )
  );
}

/** Shows an answer once there is one. Waiting and failure never look like an empty answer. */
export function Loaded<T>({
  query,
  children,
}: {
  query: UseQueryResult<T>;
  children: (data: T) => ReactNode;
}) {
  return (
    <>
      <Failure error={query.error} />
      {query.data !== undefined && children(query.data)}
      {query.isPending && (
        <p className="loading">{query.isPaused ? "Waiting for the server…" : "Loading…"}</p>
      )}
    </>
  );
}

export function Empty({
  icon: Icon,
  title,
  children,
}: {
  icon: LucideIcon;
  title: string;
  children?: ReactNode;
}) {
  return (
    <div className="empty">
      <Icon />
      <h2>{title}</h2>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Header({ title, children }: { title: string; children?: ReactNode }) {
  return (
    <header className="bar">
      <h1>{title}</h1>
      {children}
    </header>
  );
}

export function Field({ label, hint, ...rest }: ComponentProps<"input"> & { label: string; hint?: string }) {
  return (
    <label className="field">
      <span>{label}</span>
      <input autoComplete="off" spellCheck={false} {...rest} />
      {hint && <small>{hint}</small>}
    </label>
  );
}

export function Tick({ label, ...rest }: ComponentProps<"input"> & { label: string }) {
  return (
    <label className="tick">
      <input type="checkbox" {...rest} /> {label}
    </label>
  );
}

export function Table({ headings, children }: { headings: string[]; children: ReactNode }) {
  return (
    <table className="table">
      <thead>
        <tr>
          {headings.map((heading) => (
            <th key={heading}>{heading || <span className="unseen">Actions</span>}</th>
          ))}
        </tr>
      </thead>
      <tbody>{children}</tbody>
    </table>
  );
}

/** How long ago, or how long from now. */
export function Ago({ at }: { at: string }) {
  const text = useSyncExternalStore(clock.subscribe, () => {
    const seconds = (clock.get() - Date.parse(at)) / 1000;
    const span = duration(Math.abs(seconds)).split(" ")[0];
    return Math.abs(seconds) < 5 ? "now" : seconds > 0 ? `${span} ago` : `in ${span}`;
  });
  return (
    <time dateTime={at} title={new Date(at).toLocaleString()}>
      {text}
    </time>
  );
}

export const CardLink = ({ id }: { id: number }) => <a href={cardLink(id)}>#{id}</a>;

/** A command or a secret, to be pasted elsewhere. */
export function Copyable({ text }: { text: string }) {
  const [copied, setCopied] = useState(false);
  useEffect(() => {
    const timer = copied ? setTimeout(() => setCopied(false), 2000) : undefined;
    return () => clearTimeout(timer);
  }, [copied]);
  const copy = () => navigator.clipboard.writeText(text).then(() => setCopied(true));
  return (
    <span className="copyable">
      <code>{text}</code>
      {isSecureContext && (
        <button type="button" className="icon" aria-label={copied ? "Copied" : "Copy"} onClick={copy}>
          {copied ? <Check /> : <Copy />}
        </button>
      )}
    </span>
  );
}

const MOST_LINKS = 12;

export function CardLinks({ ids }: { ids: number[] }) {
  return (
    <span className="links">
      {ids.slice(0, MOST_LINKS).map((id) => (
        <CardLink key={id} id={id} />
      ))}
      {ids.length > MOST_LINKS && `and ${ids.length - MOST_LINKS} more`}
    </span>
  );
}

/** Names and values; a fact without a value is left out. */
export function FactList({ facts }: { facts: Record<string, ReactNode> }) {
  return (
    <dl className="facts">
      {Object.entries(facts)
        .filter(([, value]) => value)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

/** A part that may scroll, which the keyboard must therefore be able to reach. */
export function Scrolling({ label, ...rest }: ComponentProps<"section"> & { label: string }) {
  // biome-ignore lint/a11y/noNoninteractiveTabindex: see above
  return <section aria-label={label} tabIndex={0} {...rest} />;
}
