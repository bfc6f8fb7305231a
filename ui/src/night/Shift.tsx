import { MoonStar } from "lucide-react";
import { useChange, useCommand } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { useIsOwner, useShift } from "../api/queries";
import { useDraft } from "../forms/draft";
import { Fields } from "../forms/Field";
import { Form } from "../forms/Form";
import { shiftSpecs } from "../forms/shift";
import { compact, dollars, moment, ZONE } from "../lib/format";
import { Ago } from "../parts/Ago";
import { Button } from "../parts/controls";
import { Loaded } from "../parts/Loaded";
import { askFirst } from "../parts/questions";

const READS = ["shift", "report", "timeline"];

export function Shift() {
  const isOwner = useIsOwner();
  const draft = useDraft();
  const start = useChange(READS, () =>
    answer(api.POST("/api/shift/start", { body: { ...draft.changes<Schemas["NewShift"]>(), zone: ZONE } })),
  );
  const end = useCommand(READS, () => answer(api.POST("/api/shift/end", { body: {} })));
  return (
    <Loaded query={useShift()}>
      {({ shift, budgets }) => (
        <section className="panel shift" aria-label="Shift">
          <MoonStar />
          <p className="grow">
            <strong>
              {shift ? (shift.closing_at ? "The shift is wrapping up" : "A shift is on") : "No shift is on"}
            </strong>
            {shift ? (
              <small>
                Started by {shift.started_by}; ends at {moment(shift.deadline)}, <Ago at={shift.deadline} />
              </small>
            ) : (
              <small>Cards that keep going run only in a shift.</small>
            )}
          </p>
          {budgets.map((budget) => (
            <Budget key={budget.name + budget.unit} {...budget} />
          ))}
          {isOwner && shift && !shift.closing_at && (
            <Button
              onClick={() => askFirst("End the shift now?", "Its cards wrap up.", "End it", end.mutate)}
            >
              End shift
            </Button>
          )}
          {isOwner && !shift && (
            <Form draft={draft} change={start} verb="Start shift">
              <Fields three specs={shiftSpecs("", ZONE)} />
            </Form>
          )}
        </section>
      )}
    </Loaded>
  );
}

export function Budget({ name, unit, spent, reserved, limit }: Schemas["Budget"]) {
  const show = unit === "usd" ? dollars : compact;
  return (
    <label className="budget" title={`${show(reserved)} more is reserved for runs under way`}>
      <small>
        {show(spent)} of {show(limit)} {unit !== "usd" && "tokens"}{" "}
        {name === "daily" ? "today" : "this shift"}
      </small>
      <progress value={spent} max={limit} />
    </label>
  );
}
