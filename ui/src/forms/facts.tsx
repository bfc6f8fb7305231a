// Shows what a form can edit, from the same specs.

import type { ReactNode } from "react";
import type { Schemas } from "../api/client";
import { CardLinks } from "../parts/CardLinks";
import { type Spec, toText, valueAt } from "./specs";

/** As the form calls those that it has its own fields for. */
const LABELS: Record<string, string> = { run: "Command", repo: "Repository" };

function shown(spec: Spec, value: unknown): ReactNode {
  if (spec.input === "checkbox") return value === true && "yes";
  const text = toText(spec, value);
  if (text && spec.input === "card") return <CardLinks ids={value as number[]} />;
  return text && (spec.input === "lines" || spec.input === "path") ? <code>{text}</code> : text;
}

export const factsOf = (specs: Spec[], values: unknown) =>
  Object.fromEntries(specs.map((spec) => [spec.label, shown(spec, valueAt(values, spec.name))]));

/** The options of a card or a card's template that differ from their defaults. */
export function optionFacts(options: Schemas["OptionField"][], card: object, leftOut: string[] = []) {
  const given = options.filter(
    (option) => !leftOut.includes(option.name) && valueAt(card, option.name) !== option.default,
  );
  return factsOf(
    given.map((option) => ({ ...option, label: LABELS[option.name] ?? option.label })),
    card,
  );
}
