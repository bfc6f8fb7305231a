// What a watch looks at, with a preview of what it would compare.

import { useChange } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { duration, plural } from "../lib/format";
import { Area, Button, Field } from "../parts/controls";
import { type Typed, typed } from "../parts/Form";
import { Failure } from "../parts/Loaded";
import { Scrolling } from "../parts/layout";
import { TextDiff } from "./TextDiff";

const targetOf = (form: Typed) => ({
  url: form.text("url") ?? "",
  select: form.text("select"),
  ignore: form.text("ignore")?.split("\n").filter(Boolean) ?? [],
});

export const watchOf = (form: Typed) => ({
  ...targetOf(form),
  name: form.text("name") ?? undefined,
  every: form.text("every") ?? undefined,
  require: form.text("require"),
});

export function TargetFields({ watch }: { watch?: Schemas["WatchView"] }) {
  const preview = useChange([], (form: Typed) =>
    answer(api.POST("/api/watches/try", { body: { ...targetOf(form), links: watch?.links } })),
  );
  return (
    <>
      <Field
        label="Address"
        name="url"
        type="url"
        required
        defaultValue={watch?.url}
        placeholder="A page, a feed or a JSON API"
      />
      <div className="fields three">
        <Field
          label="Part to compare"
          name="select"
          defaultValue={watch?.select ?? ""}
          placeholder="CSS or $.json.path"
        />
        <Field label="Every" name="every" defaultValue={watch && duration(watch.every)} placeholder="1h" />
        <Field label="Name" name="name" defaultValue={watch?.name} placeholder="Optional" />
      </div>
      <div className="fields">
        <Area
          label="Ignore"
          name="ignore"
          defaultValue={watch?.ignore.join("\n")}
          placeholder="A regular expression on each line"
        />
        <Field
          label="Only if added text matches"
          name="require"
          defaultValue={watch?.require ?? ""}
          placeholder="A regular expression"
        />
      </div>
      <div className="row">
        <Button
          disabled={preview.isPending}
          onClick={(event) => preview.mutate(typed(event.currentTarget.form as HTMLFormElement))}
        >
          {preview.isPending ? "Fetching…" : "Preview"}
        </Button>
        <small>Fetches twice, to find what moves by itself.</small>
      </div>
      <Failure error={preview.error} />
      {preview.data && <Preview {...preview.data} />}
    </>
  );
}

function Preview({ reason, detail, text, kind, characters = 0, moved }: Schemas["PreviewView"]) {
  if (reason) return <Failure error={new Error(`A poll would fail (${reason}): ${detail}`)} />;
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
          ? "This moved between the two fetches; ignore it, or each poll is a change:"
          : "Nothing moved."}
      </small>
      {moved && <TextDiff label="What moved" diff={moved} />}
    </>
  );
}
