import { useQuery } from "@tanstack/react-query";
import { BellOff } from "lucide-react";
import { useState } from "react";
import { answer, api, everyItem, type Schemas } from "../api/client";
import { link, onKinds } from "../api/live";
import { useStatus } from "../api/queries";
import { plural } from "../lib/format";
import { AlertItem } from "../parts/AlertItem";
import { Ago, Empty, Header, Loaded, Pill, Tick } from "../parts/basics";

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
                {alerts.toReversed().map((alert) => (
                  <AlertItem key={alert.id} {...alert} />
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

function Health({ stale, error, last_beat }: Schemas["Status"]["loops"][string]) {
  if (stale || error) return <Pill tone="bad">{stale ? "stale" : "failing"}</Pill>;
  return last_beat ? <Pill tone="good">fresh</Pill> : <Pill>starting</Pill>;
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
            {Object.entries(loops).map(([name, loop]) => (
              <li key={name}>
                <span className="grow">
                  <strong>{name}</strong>
                  <small>
                    {loop.last_beat ? <Ago at={loop.last_beat} /> : "no beat yet"}
                    {loop.crashes > 0 && `, failed ${plural(loop.crashes, "time")}`}
                  </small>
                  {loop.error && (
                    <small className="text" data-tone="bad">
                      {loop.error}
                    </small>
                  )}
                </span>
                {isKnown ? <Health {...loop} /> : <Pill>unknown</Pill>}
              </li>
            ))}
          </ul>
        )}
      </Loaded>
    </section>
  );
}
