import { useQuery } from "@tanstack/react-query";
import { answer, api } from "../api/client";
import { type Card, useCardContext } from "../card/queries";
import { duration, moment } from "../lib/format";
import { setQuery, useRoute } from "../lib/route";
import { Failure } from "../parts/Loaded";
import { OutcomePill } from "../parts/states";
import { Prompt, RunLog } from "./RunLog";

export function Transcript({ card }: { card: Card }) {
  const runs = card.runs ?? [];
  const asked = Number(useRoute().query.get("run"));
  const checks = card.merge_checks ?? [];
  const run = [...runs, ...checks].find(({ id }) => id === asked) ?? runs.at(-1);
  const isCheck = checks.some(({ id }) => id === run?.id);
  const said = useCardContext(card.id).data?.follow_ups ?? [];
  const prompt = useQuery({
    queryKey: ["prompt", run?.id],
    queryFn: () =>
      answer(
        api.GET("/api/board/cards/{card_id}/prompt", {
          params: { path: { card_id: card.id }, query: { run: Number(run?.id) } },
        }),
      ),
    enabled: run !== undefined && !isCheck,
    refetchInterval: false,
  });
  const unheard = said
    .filter((each) => each.run === null)
    .map(({ number, text }) => (
      <Prompt key={number} text={text} label="Not heard yet: its next run gets this" />
    ));
  if (!run) {
    return (
      <div className="pane">
        <Prompt text={card.prompt} />
        {unheard}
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
          {card.agent && !isCheck && `${run.agent} `}on {run.runner}
          {run.ended_at && ` · ${duration(run.seconds)}`}
        </span>
      </div>
      <RunLog
        key={run.id}
        run={run}
        before={
          <>
            <Failure error={prompt.error} />
            {prompt.data && <Prompt text={prompt.data.text} />}
            {said.map(
              ({ number, text, run: heardBy }) =>
                heardBy === run.id && <Prompt key={number} text={text} label="Follow-up" />,
            )}
          </>
        }
        after={unheard}
      />
    </>
  );
}
