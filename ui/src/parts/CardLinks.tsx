import type { ReactNode } from "react";
import type { Schemas } from "../api/client";
import { cardLink } from "../lib/route";
import { StateBadge } from "./states";

const MOST_LINKS = 12;

export const CardLink = ({ id }: { id: number }) => <a href={cardLink(id)}>#{id}</a>;

/** To another site. What is not a web address stays text. */
export const WebLink = ({ url, children }: { url?: string; children: ReactNode }) =>
  url && /^https?:\/\//i.test(url) ? (
    <a href={url} title={url} target="_blank" rel="noreferrer">
      {children}
    </a>
  ) : (
    children
  );

export const CardLine = ({ id, title, state }: Schemas["Neighbour"]) => (
  <li className="row card-line">
    <a className="grow clip" href={cardLink(id)} title={title}>
      <span className="dim">#{id}</span> {title}
    </a>
    <StateBadge state={state} />
  </li>
);

const ORIGINS: Record<string, [string, string]> = {
  watch: ["Watch", "watches"],
  schedule: ["Schedule", "schedules"],
  webhook: ["Webhook", "triggers/webhooks"],
  issue: ["Issue trigger", "triggers/issues"],
};

/** To the trigger that made a card, from a name such as `watch:3`. */
export function OriginLink({ origin }: { origin: string }) {
  const [kind = "", id] = origin.split(":");
  const [name, view] = ORIGINS[kind] ?? [];
  return view ? <a href={`#/${view}/${id}`}>{`${name} ${id}`}</a> : origin;
}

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
