import { useQuery } from "@tanstack/react-query";
import { answer, api, everyItem } from "../api/client";
import { onCard } from "../api/live";
import { moment } from "../lib/format";
import { Loaded, Scrolling } from "../parts/basics";

export const useEvents = (card: number) =>
  useQuery({
    queryKey: ["events", card],
    queryFn: () =>
      everyItem((page) => answer(api.GET("/api/events", { params: { query: { card, ...page } } }))),
    meta: onCard(card),
  });

export function Events({ card }: { card: number }) {
  const events = useEvents(card);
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
                          <span className="dim">{name}</span>{" "}
                          {typeof value === "string" ? value : JSON.stringify(value)}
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
