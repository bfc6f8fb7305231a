import type { Schemas } from "../api/client";
import { duration, moment } from "../lib/format";
import { setQuery, useRoute } from "../lib/route";
import { OutcomePill } from "../parts/states";
import { type Card, useEvents } from "./queries";
import { Prompt, RunLog } from "./RunLog";

export function Transcript({ card }: { card: Card }) {
  const runs = card.runs ?? [];
  const asked = Number(useRoute().query.get("run"));
  const checks = card.merge_checks ?? [];
  const run = [...runs, ...checks].find(({ id }) => id === asked) ?? runs.at(-1);
  const events = useEvents(card.id).data ?? [];
  if (!run) {
    return (
      <div className="pane">
        <Prompt text={card.prompt} />
        <p className="loading">It has not run yet.</p>
      </div>
    );
  }
  return (
    <>
      <div className="strip">
        <select aria-label="Run" value={run.id} onChange={(event) => setQuery("run", event.target.value)}>
          {runs.map(({ id, started_at }, index) => (
            <option key={id} value={id}>
              Run {index + 1} of {runs.length} · {moment(started_at)}
            </option>
          ))}
          {checks.map(({ id, started_at }) => (
            <option key={id} value={id}>
              Merge check · {moment(started_at)}
            </option>
          ))}
        </select>
        <OutcomePill outcome={run.outcome} />
        <span className="clip">
          on {run.runner}
          {run.ended_at && ` · ${duration(run.seconds)}`}
        </span>
      </div>
      <RunLog
        key={run.id}
        run={run}
        told={checks.includes(run) ? [] : [card.prompt, ...followUpsFor(run.id, events)]}
      />
    </>
  );
}

/** What was said between the start of the run before and the start of this one. */
function followUpsFor(run: number, events: Schemas["Event"][]): string[] {
  let said: string[] = [];
  for (const { kind, data } of events) {
    if (kind === "card.said") said.push(String(data.text));
    if (kind !== "run.started") continue;
    if (data.run === run) return said;
    said = [];
  }
  return [];
}
