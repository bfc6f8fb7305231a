import { Field } from "../parts/controls";
import type { Typed } from "../parts/Form";

export const shiftOf = (form: Typed) => ({
  until: form.text("until") ?? "",
  budget_usd: form.number("budget_usd"),
  budget_tokens: form.number("budget_tokens"),
});

export const ShiftFields = () => (
  <div className="fields three">
    <Field label="Until" name="until" required defaultValue="07:00" placeholder="07:00 or 8h" />
    <Field
      label="Budget in dollars"
      name="budget_usd"
      type="number"
      min="0.01"
      step="any"
      placeholder="No limit"
    />
    <Field label="Budget in tokens" name="budget_tokens" type="number" min="1" placeholder="No limit" />
  </div>
);
