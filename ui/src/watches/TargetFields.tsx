// What a watch looks at, with a preview of what it would compare.

import { answer, api, type Schemas } from "../api/client";
import { useChange } from "../api/queries";
import { duration, plural } from "../lib/format";
import { Button, Failure, Field, Scrolling } from "../parts/basics";
import { type Typed, typed } from "../parts/Form";
import { TextDiff } from "./parts";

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
  const trial = useChange([], (form: Typed) =>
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
        <Field
          label="Every"
          name="every"
          defaultValue={watch && duration(watch.every).replace(" ", "")}
          placeholder="1h"
        />
        <Field label="Name" name="name" defaultValue={watch?.name} placeholder="Optional" />
      </div>
      <div className="fields">
        <label className="field">
          <span>Ignore</span>
          <textarea
            name="ignore"
            rows={1}
            defaultValue={watch?.ignore.join("\n")}
            placeholder="A regular expression on each line"
          />
        </label>
        <Field
          label="Only if added text matches"
          name="require"
          defaultValue={watch?.require ?? ""}
          placeholder="A regular expression"
        />
      </div>
      <div className="row">
        <Button
          disabled={trial.isPending}
          onClick={(event) => trial.mutate(typed(event.currentTarget.form as HTMLFormElement))}
        >
          {trial.isPending ? "Fetching…" : "Preview"}
        </Button>
        <small>Fetches twice, to find what moves by itself.</small>
      </div>
      <Failure error={trial.error} />
      {trial.data && <Preview {...trial.data} />}
    </>
  );
}

function Preview({ reason, detail, text, kind, characters = 0, moved }: Schemas["Trial"]) {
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
