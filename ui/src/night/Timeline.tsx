import { MoonStar, RotateCcw, ZapOff } from "lucide-react";
import type { Schemas } from "../api/client";
import { between, day, moment, plural, timeOfDay } from "../lib/format";
import { cardLink, go, runLink } from "../lib/route";
import { Empty } from "../parts/layout";
import { outcomeTone } from "../parts/states";

type Stretch = Schemas["Stretch"];

const MINUTE = 60_000;
const STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440].map((minutes) => minutes * MINUTE);
const MOST_TICKS = 10;
/** Of the width: a later tick has no room for its label. */
const LAST_TICK = 0.95;
const LEGEND = {
  good: "finished",
  ask: "unfinished",
  bad: "failed",
  warn: "limit or outage",
  quiet: "stopped",
  busy: "under way",
};

/** Round local times between two moments. */
function ticks(start: number, end: number): number[] {
  const step =
    STEPS.find((each) => (end - start) / each <= MOST_TICKS) ?? Math.ceil((end - start) / MOST_TICKS);
  const midnight = new Date(start).setHours(0, 0, 0, 0);
  const first = midnight + Math.ceil((start - midnight) / step) * step;
  return Array.from({ length: Math.ceil((end - first) / step) }, (_, index) => first + index * step);
}

const when = ({ since, until }: Stretch) => `${moment(since)}, for ${between(since, until)}`;

export function Timeline({ timeline, from }: { timeline: Schemas["Timeline"]; from: string }) {
  const start = Date.parse(from);
  const end = Math.max(Date.parse(timeline.until), start + 1);
  const share = (at: string | number) =>
    Math.min(1, Math.max(0, (new Date(at).getTime() - start) / (end - start)));
  const point = (at: string | number) => ({ left: `${share(at) * 100}%` });
  const across = ({ since, until }: Stretch) => ({
    ...point(since),
    width: `${(share(until) - share(since)) * 100}%`,
  });
  const times = ticks(start, end).filter((at) => share(at) < LAST_TICK);
  const held = timeline.held.filter(({ until }) => share(until) > 0);
  const gaps = timeline.gaps.filter(({ until }) => share(until) > 0);

  return (
    <section className="panel timeline" aria-label="Timeline">
      <div className="chart">
        <div className="backdrop">
          {times.map((at) => (
            <time key={at} style={point(at)}>
              {new Date(at).setHours(0, 0, 0, 0) === at ? day(at) : timeOfDay(at)}
            </time>
          ))}
          {held.map((hold) => (
            <i key={hold.since} className="hold" style={across(hold)} />
          ))}
          {gaps.map((gap) => (
            <i key={gap.since} className="gap" style={across(gap)} />
          ))}
        </div>
        <div className="timeline-row whole">
          <span>All cards</span>
          <div className="track">
            {timeline.busy.map((busy) => (
              <i
                key={busy.since}
                className="busy"
                style={across(busy)}
                title={`At work from ${when(busy)}`}
              />
            ))}
            {held.map((hold) => (
              <b key={hold.since} data-tone="warn" style={across(hold)} title={`Held from ${when(hold)}`}>
                held
              </b>
            ))}
            {gaps.map((gap) => (
              <b key={gap.since} style={across(gap)} title={`The server was ${gap.why} from ${when(gap)}`}>
                {gap.why}
              </b>
            ))}
          </div>
        </div>
        {timeline.rows.map(({ card, title, bars, marks }) => (
          <div key={card} className="timeline-row">
            <a className="clip" href={cardLink(card, "runs")} title={title}>
              <span className="dim">#{card}</span> {title}
            </a>
            <div
              className="track"
              role="img"
              aria-label={`${plural(bars.length, "run")}, ${plural(marks.length, "mark")}`}
            >
              {bars.map((bar) => (
                <i
                  key={bar.run}
                  aria-hidden
                  data-tone={outcomeTone(bar.outcome)}
                  style={across(bar)}
                  title={`${bar.outcome ?? "under way"}: ${when(bar)}\n${bar.error ?? ""}`.trim()}
                  onClick={() => go(runLink(card, bar.run))}
                />
              ))}
              {marks.map(({ id, at, kind, actor }) => (
                <span
                  key={id}
                  data-mark={kind}
                  style={point(at)}
                  title={`${kind === "card.reset" ? `Reset by ${actor}` : "Tripped"} at ${moment(at)}`}
                >
                  {kind === "card.reset" ? <RotateCcw /> : <ZapOff />}
                </span>
              ))}
            </div>
          </div>
        ))}
        {timeline.rows.length === 0 && <Empty icon={MoonStar} title="Nothing ran in this period" />}
      </div>
      <footer>
        {Object.entries(LEGEND).map(([tone, name]) => (
          <span key={tone}>
            <i className="dot" data-tone={tone} /> {name}
          </span>
        ))}
        <span>
          <ZapOff data-tone="bad" /> trip
        </span>
        <span>
          <RotateCcw /> reset
        </span>
        <span>
          <i className="hold" /> held
        </span>
        <span>
          <i className="gap" /> server away
        </span>
        {timeline.runs_left_out > 0 && (
          <strong>
            Not drawn: {plural(timeline.runs_left_out, "run")} and{" "}
            {plural(timeline.cards_left_out, "quieter card")}
          </strong>
        )}
      </footer>
    </section>
  );
}
