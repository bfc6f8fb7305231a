import type { UseMutationResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { Button } from "./controls";
import { Failure } from "./Loaded";

/** What was typed into a form, by name. A blank field is null. */
export function typed(form: HTMLFormElement) {
  const data = new FormData(form);
  const text = (name: string) => String(data.get(name) ?? "").trim() || null;
  const isChanged = (name: string) => {
    const field = form.elements.namedItem(name) as HTMLInputElement | null;
    // The browser turns every line ending of a value into a line feed.
    return field !== null && field.value !== field.defaultValue.replace(/\r\n?/g, "\n");
  };
  return {
    text,
    isChanged,
    names: [...data.keys()],
    /** Those of the values whose field no longer holds what it began with. */
    changed: (values: object) =>
      Object.fromEntries(Object.entries(values).filter(([name]) => isChanged(name))),
    ticked: (name: string) => data.has(name),
    number: (name: string) => (text(name) === null ? null : Number(text(name))),
    list: (name: string) =>
      text(name)
        ?.split(/[\s,]+/)
        .filter(Boolean) ?? [],
  };
}
export type Typed = ReturnType<typeof typed>;

type Props<T> = {
  change: UseMutationResult<T, Error, Typed>;
  verb: string;
  onDone?: (answer: T) => void;
  /** Goes beside the button. */
  aside?: ReactNode;
  children: ReactNode;
};

/** When the server refuses, it shows why and keeps all that was typed. */
export function Form<T>({ change, verb, onDone, aside, children }: Props<T>) {
  return (
    <form
      className="form"
      onSubmit={(event) => {
        event.preventDefault();
        if (!change.isPending) change.mutate(typed(event.currentTarget), { onSuccess: onDone });
      }}
    >
      {children}
      <Failure error={change.error} />
      <footer>
        {aside}
        <Button type="submit" kind="primary" disabled={change.isPending}>
          {verb}
        </Button>
      </footer>
    </form>
  );
}
