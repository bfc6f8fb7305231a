import { moment } from "../lib/format";
import { runLink } from "../lib/route";
import { Loaded } from "../parts/Loaded";
import { Scrolling } from "../parts/layout";
import { type Card, useEvents } from "./queries";

/** Events hold times as seconds since 1970. */
const TIMES = /(^|_)(at|since|until|not_before)$/;

function told(card: Card, name: string, value: unknown) {
  // A run is called by its place among the card's runs, as everywhere else in this view.
  const place = name === "run" && (card.runs ?? []).findIndex(({ id }) => id === value) + 1;
  if (place) return <a href={runLink(card.id, Number(value))}>{place}</a>;
  if (typeof value === "number" && TIMES.test(name)) return moment(value * 1000);
  return typeof value === "string" ? value : JSON.stringify(value);
}

export function Events({ card }: { card: Card }) {
  const events = useEvents(card.id);
  return (
    <Scrolling className="pane" label="Events">
      <Loaded query={events}>
        {(found) => (
          <ol className="events">
            {found.toReversed().map(({ id, at, kind, actor, data }) => (
              <li key={id}>
                <time title={new Date(at).toLocaleString()}>{moment(at)}</time>
                <div>
                  <strong>{kind.replace(".", " ")}</strong> <span className="dim">by {actor}</span>
                  <p>
                    {Object.entries(data)
                      .filter(([, value]) => value !== null && value !== false)
                      .map(([name, value]) => (
                        <span key={name}>
                          <span className="dim">{name}</span> {told(card, name, value)}
                        </span>
                      ))}
                  </p>
                </div>
              </li>
            ))}
          </ol>
        )}
      </Loaded>
    </Scrolling>
  );
}
