export const UNKNOWN = "unknown";

export const count = (value: number) => value.toLocaleString("en");
export const plural = (value: number, noun: string) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const dollars = (value: number | null, isEstimate = false) =>
  value === null ? UNKNOWN : `$${value.toFixed(2)}${isEstimate ? " est." : ""}`;
export const compact = (value: number | null) =>
  value === null ? UNKNOWN : value.toLocaleString("en", { notation: "compact" });
/** Six digits, or all of those before the point. */
export const figure = (value: number) =>
  value.toLocaleString("en", {
    maximumSignificantDigits: 6,
    maximumFractionDigits: 0,
    roundingPriority: "morePrecision",
  });
export const bytes = (value: number) =>
  value < 1000
    ? `${value} B`
    : `${value.toLocaleString("en", { notation: "compact" })}B`.replace(/(?=[KM])/, " ");
/** For comparing texts without their case and accents. */
export const folded = (text: string) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
/** `crypto.randomUUID` is missing where the page is served without TLS. */
export const randomKey = () => crypto.getRandomValues(new BigUint64Array(2)).join("");
export const capital = (word: string) => word.charAt(0).toUpperCase() + word.slice(1);

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
] as const;

/** The two largest units, such as "3h 20m". */
export function duration(seconds: number): string {
  let rest = Math.max(0, Math.round(seconds));
  const first = UNITS.findIndex(([, size]) => rest >= size);
  if (first < 0) return seconds > 0 ? "<1s" : "0s";
  const parts = UNITS.slice(first, first + 2).map(([unit, size]) => {
    const whole = Math.floor(rest / size);
    rest -= whole * size;
    return whole ? `${whole}${unit}` : "";
  });
  return parts.join(" ").trim();
}

export const between = (since: string, until: string) =>
  duration((Date.parse(until) - Date.parse(since)) / 1000);

const TIME = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** The browser's. Every time on the page is in it. */
export const ZONE = TIME.resolvedOptions().timeZone;

export const timeOfDay = (at: string | number) => TIME.format(new Date(at));
export const day = (at: string | number) => DAY.format(new Date(at));

/** With the date, unless it is today. */
export const moment = (at: string | number) =>
  new Date(at).toDateString() === new Date().toDateString() ? timeOfDay(at) : `${day(at)}, ${timeOfDay(at)}`;
