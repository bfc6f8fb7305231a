import { moment } from "../lib/format";
import { Loaded } from "../parts/Loaded";
import { Scrolling } from "../parts/layout";
import { useEvents } from "./queries";

/** Events hold times as seconds since 1970. */
const TIMES = /(^|_)(at|since|until|not_before)$/;

function told(name: string, value: unknown): string {
  if (typeof value === "number" && TIMES.test(name)) return moment(value * 1000);
  return typeof value === "string" ? value : JSON.stringify(value);
}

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
                          <span className="dim">{name}</span> {told(name, value)}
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
