// Finds the field that a refusal is about.

import { ApiError } from "../api/client";
import { capital } from "../lib/format";
import type { Draft } from "./draft";

/** For refusals that come after the request's shape was found right. */
const FIELD_OF_CODE: Record<string, string[]> = {
  bad_cron: ["cron"],
  bad_deadline: ["until"],
  bad_zone: ["zone"],
  dependency_cycle: ["after"],
  headers_needed: ["headers"],
  name_taken: ["name"],
  no_commits: ["repo"],
  no_remote_branch: ["base"],
  not_a_repository: ["repo", "path"],
  unknown_agent: ["agent"],
  unknown_base: ["base"],
  unknown_branch: ["into"],
  unknown_dependency: ["after"],
};

const sentence = (text: string) => capital(text) + (/[.!?]$/.test(text) ? "" : ".");

/** By the field's name. Empty unless every part of the refusal has a field in this form. */
export function byField(error: Error | null, draft: Draft): Record<string, string> {
  if (!(error instanceof ApiError)) return {};
  const { code, detail, fields } = error.problem;
  const specs = [...draft.shown.values()];
  if (fields) {
    const placed = Object.entries(fields).map(([key, text]) => [
      specs.find(({ name }) => `${key}.`.startsWith(`${name}.`))?.name,
      sentence(text),
    ]);
    return placed.every(([name]) => name) ? Object.fromEntries(placed) : {};
  }
  const isQuoted = (line: string) =>
    line.trim() && [`: ${line}`, `'${line}'`].some((each) => detail.includes(each));
  const about =
    specs.find((spec) =>
      draft
        .text(spec)
        .split(/\n|, */)
        .some(isQuoted),
    ) ?? specs.find(({ name }) => FIELD_OF_CODE[code]?.includes(name.split(".").at(-1) ?? ""));
  return about ? { [about.name]: detail } : {};
}
