import { BellOff } from "lucide-react";
import { useState } from "react";
import type { Schemas } from "../api/client";
import { useIsLive } from "../api/live";
import { useAlerts, useStatus } from "../api/queries";
import { plural } from "../lib/format";
import { Ago } from "../parts/Ago";
import { AlertItem } from "../parts/AlertItem";
import { Tick } from "../parts/controls";
import { Loaded } from "../parts/Loaded";
import { Empty, Header } from "../parts/layout";
import { Pill } from "../parts/Pill";

export function Alerts() {
  const [all, setAll] = useState(false);
  return (
    <>
      <Header title="Alerts">
        <Tick label="Resolved ones too" checked={all} onChange={() => setAll(!all)} />
      </Header>
      <div className="pane stack">
        <Loaded query={useAlerts({ all })}>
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
  const isKnown = useIsLive() && !status.error;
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
