import { Play } from "lucide-react";
import { compact, dollars, duration, moment } from "../lib/format";
import { runLink } from "../lib/route";
import { Empty } from "../parts/layout";
import { OutcomePill } from "../parts/states";
import { Table } from "../parts/tables";
import type { Card } from "./queries";

export function Runs({ card }: { card: Card }) {
  const jobs = [
    ...(card.runs ?? []).map((run, index) => ({ run, name: `Run ${index + 1}`, isCheck: false })),
    ...(card.merge_checks ?? []).map((run) => ({ run, name: "Merge check", isCheck: true })),
  ].sort((one, other) => one.run.id - other.run.id);
  const rows = jobs.map(({ run, name, isCheck }) => (
    <tr key={run.id}>
      <td>
        <a href={runLink(card.id, run.id)}>{name}</a>
      </td>
      <td className="wide">
        <OutcomePill outcome={run.outcome} />{" "}
        {run.ended_at && (
          <small>
            {isCheck ? "on the merged commit" : run.changed ? "changed files" : "no change"}
            {run.passed !== null && (run.passed ? ", check passed" : ", check failed")}
            {Boolean(run.exit_code) && `, exit ${run.exit_code}`}
          </small>
        )}
        {run.error && <p className="why">{run.error.trim().split("\n").at(-1)}</p>}
      </td>
      <td>{moment(run.started_at)}</td>
      <td data-label="took">{duration(run.seconds)}</td>
      <td data-label="on">
        {run.runner}
        {card.agent && !isCheck && run.agent !== card.agent && `, by ${run.agent}`}
      </td>
      <td data-label="tokens">{!isCheck && compact(run.tokens)}</td>
      <td data-label="cost">{!isCheck && dollars(run.cost_usd, run.is_estimate)}</td>
    </tr>
  ));
  if (!rows.length) return <Empty icon={Play} title="It has not run yet" />;
  return (
    <Table headings={["Run", "Outcome", "Started", "Took", "Runner", "Tokens", "Cost"]}>
      {rows.reverse()}
    </Table>
  );
}
