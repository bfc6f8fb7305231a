import { figure, moment } from "../lib/format";
import type { Card } from "./queries";

const [WIDTH, HEIGHT, MARGIN] = [260, 110, 8];

/** Each score in order. One that failed is a cross at the foot, not a zero. */
export function ScorePlot({ card: { scores, best, lower_is_better } }: { card: Card }) {
  const values = scores.map(({ value }) => value).filter((value) => value !== null);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const x = (index: number) => MARGIN + (WIDTH - 2 * MARGIN) * (index / (scores.length - 1) || 0);
  const y = (value: number) =>
    MARGIN + (HEIGHT - 3 * MARGIN) * (high > low ? (high - value) / (high - low) : 0.5);
  const line = scores.flatMap(({ value }, index) => (value === null ? [] : `${x(index)},${y(value)}`));
  const base = scores.find(({ run }) => run === null)?.value ?? null;
  return (
    <figure className="plot">
      <figcaption>
        <span>
          Best score <strong>{best?.value == null ? "none yet" : figure(best.value)}</strong>
        </span>
        {base !== null && <span>from {figure(base)}</span>}
      </figcaption>
      <svg viewBox={`0 0 ${WIDTH} ${HEIGHT}`} role="img" aria-label={`Scores: ${values.join(", ")}`}>
        {base !== null && <line x1={0} x2={WIDTH} y1={y(base)} y2={y(base)} />}
        <polyline points={line.join(" ")} />
        {scores.map(({ run, at, value, error, commit }, index) => (
          <g key={`${run} ${at}`} data-best={run === best?.run && commit === best.commit}>
            <title>{`${run === null ? "The base" : moment(at)}: ${value ?? error} (${commit?.slice(0, 8)})`}</title>
            {value === null ? (
              <text x={x(index)} y={HEIGHT - 2}>
                ×
              </text>
            ) : (
              <circle cx={x(index)} cy={y(value)} r={3} />
            )}
          </g>
        ))}
      </svg>
      {values.length > 0 && (
        <small>
          {figure(low)} to {figure(high)} · {lower_is_better ? "lower" : "higher"} is better
        </small>
      )}
    </figure>
  );
}
