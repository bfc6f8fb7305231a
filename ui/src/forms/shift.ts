import type { Spec } from "./specs";

export const shiftSpecs = (prefix: string, zone: string, isNew = true): Spec[] => [
  {
    name: `${prefix}until`,
    label: `Until (${zone})`,
    required: true,
    initial: isNew ? "07:00" : undefined,
    placeholder: "07:00 or 8h",
  },
  { name: `${prefix}budget_usd`, label: "Budget in dollars", input: "number", placeholder: "No limit" },
  { name: `${prefix}budget_tokens`, label: "Budget in tokens", input: "number", placeholder: "No limit" },
];
