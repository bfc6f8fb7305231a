// What a watch looks at, with a preview of what it would compare.

import { useChange } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { Field, Fields } from "../forms/Field";
import { useForm } from "../forms/Form";
import type { Spec, Values } from "../forms/specs";
import { duration, plural } from "../lib/format";
import { Button } from "../parts/controls";
import { Failure } from "../parts/Loaded";
import { Scrolling } from "../parts/layout";
import { TextDiff } from "./TextDiff";

const ADDRESS: Spec = {
  name: "url",
  label: "Address",
  input: "path",
  required: true,
  placeholder: "A page, a feed or a JSON API",
};
const USUAL: Spec[] = [
  { name: "select", label: "Part to compare", input: "path", placeholder: "CSS or $.json.path" },
  { name: "every", label: "Every", input: "duration", placeholder: "1h" },
  { name: "name", label: "Name", placeholder: "Optional" },
];
const RARER: Spec[] = [
  {
    name: "ignore",
    label: "Ignore",
    input: "lines",
    is_list: true,
    help: "A regular expression on each line.",
  },
  {
    name: "require",
    label: "Require",
    input: "path",
    help: "Make a card only if added text matches this expression.",
  },
  { name: "fetch_timeout", label: "Fetch timeout", input: "duration", placeholder: "10s" },
  {
    name: "headers",
    label: "Secret headers",
    input: "pairs",
    help: "Name: value, on each line. Never shown again.",
  },
  { name: "links", label: "Compare links too", input: "checkbox" },
  { name: "follow_up", label: "Send later changes to the open card", input: "checkbox" },
];
export const WATCH_SPECS = [ADDRESS, ...USUAL, ...RARER];
/** What a preview depends on. */
const TARGET = ["url", "select", "ignore", "fetch_timeout", "headers", "links"];

export function TargetFields({ watch }: { watch?: Schemas["WatchView"] }) {
  const { draft } = useForm();
  const target = JSON.stringify(WATCH_SPECS.filter(({ name }) => TARGET.includes(name)).map(draft.text));
  const preview = useChange([], (_target: string) => {
    const body: Values = Object.fromEntries(
      Object.entries(draft.changes()).filter(([name]) => TARGET.includes(name)),
    );
    // Only the server knows the secret headers of a watch that exists.
    return answer(
      watch
        ? api.POST("/api/watches/{watch_id}/try", { params: { path: { watch_id: watch.id } }, body })
        : api.POST("/api/watches/try", { body: body as Schemas["Target"] }),
    );
  });
  const isCurrent = preview.variables === target;
  const stored = watch?.header_names.join(", ");
  return (
    <>
      <Field {...ADDRESS} />
      <Fields three specs={USUAL} />
      <details open={Boolean(watch) || undefined}>
        <summary>Filters and headers</summary>
        <Fields
          specs={RARER.map((spec) =>
            spec.name === "headers" && stored ? { ...spec, placeholder: `Blank keeps ${stored}` } : spec,
          )}
        />
      </details>
      <div className="row">
        <Button disabled={preview.isPending || !draft.text(ADDRESS)} onClick={() => preview.mutate(target)}>
          {preview.isPending ? "Fetching…" : "Preview"}
        </Button>
        <small>Fetches twice, to find what moves by itself.</small>
      </div>
      {isCurrent && <Failure error={preview.error} />}
      {isCurrent && preview.data && <Preview {...preview.data} />}
    </>
  );
}

function Preview({
  reason,
  detail,
  text,
  kind,
  characters = 0,
  moved,
  seconds_apart,
}: Schemas["PreviewView"]) {
  if (reason) return <Failure error={new Error(`A poll would fail (${reason}): ${detail}`)} />;
  const fetches = `two fetches ${duration(seconds_apart ?? 0)} apart`;
  return (
    <>
      <Scrolling className="text-diff" label="Preview">
        <div className="line">
          <code>{text}</code>
        </div>
      </Scrolling>
      <small data-tone={moved ? "warn" : "good"}>
        {plural(characters, "character")} of {kind} would be compared.{" "}
        {moved
          ? `This moved between ${fetches}; ignore it, or each poll is a change:`
          : `Nothing moved between ${fetches}. What changes more slowly, such as a date, would not show here.`}
      </small>
      {moved && <TextDiff label="What moved" diff={moved} />}
    </>
  );
}
