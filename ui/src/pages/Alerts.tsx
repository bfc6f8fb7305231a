import { useQuery } from "@tanstack/react-query";
import { BellOff } from "lucide-react";
import { useState } from "react";
import { answer, api, everyItem } from "../api/client";
import { link, onKinds } from "../api/live";
import { useStatus } from "../api/queries";
import { plural } from "../lib/format";
import { Ago, CardLinks, Empty, Header, Loaded, Pill, Tick } from "../parts/basics";

const useAlerts = (all: boolean) =>
  useQuery({
    queryKey: ["alerts", all],
    queryFn: () =>
      everyItem((page) => answer(api.GET("/api/alerts", { params: { query: { all, ...page } } }))),
    meta: onKinds("alert.", "card.tripped"),
  });

export const useOpenAlerts = () => useAlerts(false);

export function Alerts() {
  const [all, setAll] = useState(false);
  return (
    <>
      <Header title="Alerts">
        <span className="grow" />
        <Tick label="Resolved ones too" checked={all} onChange={() => setAll(!all)} />
      </Header>
      <div className="pane stack">
        <Loaded query={useAlerts(all)}>
          {(alerts) => (
            <section className="panel">
              {alerts.length === 0 && <Empty icon={BellOff} title="No alert is open" />}
              <ul className="list">
                {alerts.toReversed().map(({ id, kind, message, cards, raised_at, resolved_at }) => (
                  <li key={id}>
                    <div className="row">
                      <Pill tone={resolved_at ? "quiet" : "bad"}>{kind.replaceAll("_", " ")}</Pill>
                      <span className="grow">
                        <CardLinks ids={cards} />
                      </span>
                      <small>
                        {resolved_at ? "resolved" : "raised"} <Ago at={resolved_at ?? raised_at} />
                      </small>
                    </div>
                    <p className="text">{message}</p>
                  </li>
                ))}
              </ul>
            </section>
          )}
        </Loaded>
        <Loops />
      </div>
    </>
  );
}

function Loops() {
  const status = useStatus();
  const isKnown = link.use()?.state === "live" && !status.error;
  return (
    <section className="panel" aria-label="Heartbeats">
      <h2>Heartbeats</h2>
      <Loaded query={status}>
        {({ loops }) => (
          <ul className="loops">
            {Object.entries(loops).map(([name, { last_beat, stale, crashes, error }]) => (
              <li key={name}>
                <span className="grow">
                  <strong>{name}</strong>
                  <small>
                    {last_beat ? <Ago at={last_beat} /> : "no beat yet"}
                    {crashes > 0 && `, failed ${plural(crashes, "time")}`}
                  </small>
                  {error && (
                    <small className="text" data-tone="bad">
                      {error}
                    </small>
                  )}{" "}
                </span>
                {isKnown ? (
                  <Pill tone={stale ? "bad" : "good"}>{stale ? "stale" : "fresh"}</Pill>
                ) : (
                  <Pill>unknown</Pill>
                )}
              </li>
            ))}
          </ul>
        )}
      </Loaded>
    </section>
  );
}
