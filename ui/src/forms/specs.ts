// What a form's field is, and how its text and the API's value turn into each other.

import type { Schemas } from "../api/client";
import { duration } from "../lib/format";

export type Spec = {
  /** Its place in the request, such as `card.check`. */
  name: string;
  label: string;
  help?: string;
  /** `pairs` are lines of `name: value`. */
  input?: Schemas["OptionField"]["input"] | "pairs";
  is_list?: boolean;
  /** The only values allowed, each with its label or by itself. */
  values?: (string | [string, string])[];
  suggestions?: string[];
  placeholder?: string;
  required?: boolean;
  /** What it holds until it is typed in. This is sent, unlike a placeholder. */
  initial?: string;
  /** For a checkbox: the projects in which it is on unless it is switched off. */
  on_in?: string[];
};
export type Values = Record<string, unknown>;

/** These may hold commas and spaces, so a list has one on each line. */
const isByLine = ({ input }: Spec) => input === "path" || input === "lines";
export const hasLines = (spec: Spec) =>
  spec.input === "lines" || spec.input === "pairs" || (Boolean(spec.is_list) && isByLine(spec));

export const valueAt = (values: unknown, name: string) =>
  name.split(".").reduce((inner, key) => (inner as Values | null | undefined)?.[key], values);

export function putAt(values: Values, name: string, value: unknown) {
  const [first = "", ...rest] = name.split(".");
  values[first] = rest.length > 0 ? putAt((values[first] ?? {}) as Values, rest.join("."), value) : value;
  return values;
}

export function toText(spec: Spec, value: unknown): string {
  if (value === undefined || value === null) return "";
  if (Array.isArray(value)) return value.join(isByLine(spec) ? "\n" : ", ");
  if (spec.input === "duration" && typeof value === "number") return duration(value);
  // The browser turns every line ending of a field into a line feed.
  return String(value).replace(/\r\n?/g, "\n");
}

/** Null if it is blank. What is not a number is passed on, for the server to refuse at its field. */
export function toValue(spec: Spec, typed: string): unknown {
  const text = typed.trim();
  if (!text) return null;
  if (spec.input === "checkbox") return text === "true";
  const lines = text.split("\n").filter((line) => line.trim());
  if (spec.input === "pairs")
    return Object.fromEntries(
      lines
        .map((line) => line.split(/:(.*)/, 2).map((part) => part.trim()))
        .map(([name, value = ""]) => [name, value]),
    );
  const one = (item: string) => {
    const digits = spec.input === "card" ? item.replace(/^#/, "") : item;
    const isNumber = (spec.input === "number" || spec.input === "card") && Number.isFinite(Number(digits));
    return isNumber ? Number(digits) : item;
  };
  if (!spec.is_list) return one(text);
  // A runner's label may hold spaces.
  const between = spec.input === "card" ? /[\s,]+/ : /\s*,\s*/;
  return (isByLine(spec) ? lines : text.split(between).filter(Boolean)).map(one);
}
