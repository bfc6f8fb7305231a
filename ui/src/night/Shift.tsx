import { MoonStar } from "lucide-react";
import { useChange, useCommand } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { useIsOwner, useShift } from "../api/queries";
import { compact, dollars, moment } from "../lib/format";
import { Ago } from "../parts/Ago";
import { Button } from "../parts/controls";
import { Form, type Typed } from "../parts/Form";
import { Loaded } from "../parts/Loaded";
import { ShiftFields, shiftOf } from "./ShiftFields";

const READS = ["shift", "report", "timeline"];

export function Shift() {
  const isOwner = useIsOwner();
  const start = useChange(READS, (form: Typed) =>
    answer(api.POST("/api/shift/start", { body: shiftOf(form) })),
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
              <small>Cards that keep going run only in a shift. Times are the server's.</small>
            )}
          </p>
          {budgets.map((budget) => (
            <Budget key={budget.name + budget.unit} {...budget} />
          ))}
          {isOwner && shift && !shift.closing_at && (
            <Button onClick={() => confirm("End the shift now? Its cards wrap up.") && end.mutate()}>
              End shift
            </Button>
          )}
          {isOwner && !shift && (
            <Form change={start} verb="Start shift">
              <ShiftFields />
            </Form>
          )}
        </section>
      )}
    </Loaded>
  );
}

function Budget({ name, unit, spent, limit }: Schemas["Budget"]) {
  const show = unit === "usd" ? dollars : compact;
  return (
    <label className="budget">
      <small>
        {show(spent)} of {show(limit)} {unit !== "usd" && "tokens"}{" "}
        {name === "daily" ? "today" : "this shift"}
      </small>
      <progress value={spent} max={limit} />
    </label>
  );
}
