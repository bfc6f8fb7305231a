import { Children, type ReactNode } from "react";
import type { Schemas } from "../api/client";
import { compact, count, dollars, duration, figure, plural, UNKNOWN } from "../lib/format";
import { cardLink } from "../lib/route";
import { AlertItem } from "../parts/AlertItem";
import { CardLinks } from "../parts/CardLinks";
import { LineCounts } from "../parts/git";
import type { Tone } from "../parts/Pill";
import { StateBadge } from "../parts/states";
import { WorkedOnBy } from "../parts/WorkedOnBy";
import { Message } from "../text/Message";

type Props = { report: Schemas["Report"] };

/** An alert on cards that are listed would say the same again. */
function otherAlerts({ alerts, needs_you }: Schemas["Report"]) {
  const isListed = (id: number) => needs_you.first.some(({ card }) => card === id);
  return alerts.filter(({ cards }) => cards.length === 0 || !cards.every(isListed));
}

export function Figures({ report }: Props) {
  const { needs_you, trips, resets, wasted_seconds, runs_without_cost, tokens } = report;
  const alerts = otherAlerts(report).length;
  const besides = [
    alerts > 0 && plural(alerts, "alert"),
    report.to_review.length > 0 && `${count(report.to_review.length)} to review`,
  ].filter(Boolean);
  const away = report.gap_seconds > 0 ? `, ${duration(report.gap_seconds)} away` : "";
  const figures: [string, string, string, (Tone | false)?][] = [
    [
      "Needs you",
      count(needs_you.total),
      besides.length > 0 ? `and ${besides.join(", ")}` : `${count(report.not_done.total)} not done yet`,
      alerts > 0 ? "bad" : needs_you.total > 0 && "ask",
    ],
    ["Done", count(report.done.total), `in ${plural(report.starts, "start")}`],
    ["Productive", duration(report.productive_seconds), `${duration(report.undecided_seconds)} under way`],
    [
      "Wasted",
      duration(wasted_seconds),
      plural(report.failures, "failure"),
      wasted_seconds > report.productive_seconds && "bad",
    ],
    ["Trips", count(trips), plural(resets, "reset"), trips > 0 && "bad"],
    ["Idle", duration(report.idle_seconds), `${duration(report.held_seconds)} held${away}`],
    [
      "Cost",
      dollars(report.cost_usd, report.estimated_usd > 0),
      runs_without_cost > 0
        ? `unknown for ${plural(runs_without_cost, "run")}`
        : tokens === null
          ? "no run reported it"
          : `${compact(tokens)} tokens`,
    ],
  ];
  return (
    <dl className="figures">
      {figures.map(([name, value, note, tone]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd data-tone={value === UNKNOWN ? "quiet" : tone || undefined}>{value}</dd>
          <dd className="dim">{note}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Findings({ report }: Props) {
  const score = (value: number | null) => (value === null ? UNKNOWN : figure(value));
  return (
    <div className="findings">
      <Lines title="Needs you" lines={report.needs_you}>
        {report.to_review.length > 0 && (
          <li>
            To review: <CardLinks ids={report.to_review} />{" "}
            <a className="remedy" href="#/inbox">
              Open the inbox
            </a>
          </li>
        )}
      </Lines>
      <List title="Open alerts">
        {otherAlerts(report).map((alert) => (
          <AlertItem key={alert.id} {...alert} />
        ))}
      </List>
      <Lines title="Done" lines={report.done} />
      <List title="Why runs failed">
        {report.causes.map(({ project, error, failures, seconds, cards }) => (
          <li key={project + error}>
            <p className="why mono">{error}</p>
            <small>
              {plural(failures, "failure")} in {duration(seconds)}: <CardLinks ids={cards} />
            </small>
          </li>
        ))}
      </List>
      {report.leaderboards.map(({ project, command, lower_is_better, standings }) => (
        <List key={project + command + lower_is_better} title={`Scores of ${command}`}>
          {standings.map(({ card, title, base, best }) => (
            <li key={card} className="row">
              <a className="grow clip" href={cardLink(card)}>
                <span className="dim">#{card}</span> {title}
              </a>
              <span className="dim">{score(base)} →</span> <strong>{score(best)}</strong>
            </li>
          ))}
        </List>
      ))}
      <List title="Who reset">
        {report.resets_by.map(({ actor, resets, forced, cards }) => (
          <li key={actor}>
            <strong>{actor}</strong>: {plural(resets, "reset")}, {forced} forced, of <CardLinks ids={cards} />
          </li>
        ))}
      </List>
      <Lines title="Not done yet" lines={report.not_done} />
      {report.past_alerts.length > 0 && (
        <details className="panel">
          <summary>Trouble that is over</summary>
          <ul className="list">
            {report.past_alerts.map((alert) => (
              <AlertItem key={alert.id} {...alert} />
            ))}
          </ul>
        </details>
      )}
    </div>
  );
}

function List({ title, children }: { title: string; children: ReactNode }) {
  if (Children.toArray(children).length === 0) return null;
  return (
    <section className="panel" aria-label={title}>
      <h2 className="clip">{title}</h2>
      <ul className="list">{children}</ul>
    </section>
  );
}

type LinesProps = { title: string; lines: Schemas["CardLines"]; children?: ReactNode };

function Lines({ title, lines, children }: LinesProps) {
  const rest = lines.total - lines.first.length;
  return (
    <List title={title}>
      {lines.first.map(({ card, title, state, why, summary, diff, worked_on_by }) => (
        <li key={card}>
          <div className="row">
            <a className="grow clip" href={cardLink(card)}>
              <span className="dim">#{card}</span> {title}
            </a>
            {diff && <LineCounts {...diff} />}
            <StateBadge state={state} />
          </div>
          <p className="why">
            <Message text={why ?? summary ?? ""} card={card} />
          </p>
          <WorkedOnBy agents={worked_on_by} />
        </li>
      ))}
      {rest > 0 && <li className="dim">and {count(rest)} more</li>}
      {children}
    </List>
  );
}
