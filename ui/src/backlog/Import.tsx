import { useChange } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { CardFields, withCard } from "../forms/CardFields";
import { useDraft } from "../forms/draft";
import { Field, Fields } from "../forms/Field";
import { Form } from "../forms/Form";
import type { Spec } from "../forms/specs";
import { plural } from "../lib/format";
import { CardLink } from "../parts/CardLinks";
import { Scrolling } from "../parts/layout";
import { Modal } from "../parts/overlays";
import { Pill } from "../parts/Pill";
import { toast } from "../parts/Toasts";

type Result = Schemas["ImportResult"];

const FORMAT: Spec = {
  name: "format",
  label: "Format",
  values: [
    ["", "What it looks like"],
    ["markdown", "Markdown list"],
    ["sections", "Markdown sections"],
    ["csv", "CSV"],
    ["json", "JSON"],
  ],
};
const COLUMNS: Spec[] = [
  { name: "title_column", label: "Column of the title", placeholder: "Found by its name" },
  { name: "body_column", label: "Column of the text", placeholder: "Found by its name" },
];
const STATUSES = {
  new: "new",
  imported: "has a card",
  changed: "has a card with other text",
  repeated: "a copy",
};
const NOT_FOR_ALL = ["title", "author"];

const countNew = ({ items }: Result) => items.filter(({ status }) => status === "new").length;

/** It shows what it would add before it adds anything. */
export function Import({ onClose }: { onClose: () => void }) {
  const draft = useDraft({ keptAs: "import" });
  const send = useChange(["board"], async (): Promise<Result & { key: string }> => {
    const body = { ...withCard<Schemas["ImportRequest"]>(draft, "card."), dry_run: !preview };
    return { ...(await answer(api.POST("/api/import", { body }))), key: draft.key };
  });
  const preview: Result | undefined = send.data?.key === draft.key ? send.data : undefined;
  function done(result: Result) {
    if (result.dry_run) return false;
    toast({ text: `Added ${plural(countNew(result), "card")}.` });
    onClose();
  }
  return (
    <Modal title="Import a list" onClose={onClose}>
      <Form
        draft={draft}
        change={send}
        verb={preview ? `Add ${plural(countNew(preview), "card")}` : "Preview"}
        onDone={done}
      >
        <Field
          name="text"
          label="List"
          input="lines"
          required
          placeholder={"- [ ] Fix the login form\n- [ ] Add a dark theme"}
          help="Each open item becomes a card. Importing again adds only what is new."
        />
        <Fields three specs={[FORMAT, ...(["csv", "json"].includes(draft.text(FORMAT)) ? COLUMNS : [])]} />
        <CardFields prefix="card." hasPrompt={false} without={({ name }) => NOT_FOR_ALL.includes(name)} />
        {preview && <Preview {...preview} />}
      </Form>
    </Modal>
  );
}

const Preview = ({ items, read_as, closed, warnings }: Result) => (
  <>
    <small>
      Read as {read_as}
      {closed > 0 && `, without ${plural(closed, "finished item")}`}. {warnings.join(" ")}
    </small>
    <Scrolling
      className="panel preview"
      label="Preview"
      ref={(list) => list?.scrollIntoView({ block: "center" })}
    >
      <ul className="list">
        {items.map(({ where, title, prompt, status, card }) => (
          <li key={where} className="row" title={prompt}>
            <span className="grow clip">{title}</span>
            {card && <CardLink id={card} />}
            <Pill tone={status === "new" ? "good" : "quiet"}>{STATUSES[status]}</Pill>
          </li>
        ))}
      </ul>
    </Scrolling>
  </>
);
