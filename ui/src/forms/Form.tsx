import type { UseMutationResult } from "@tanstack/react-query";
import { createContext, type ReactNode, use, useEffect, useRef, useState } from "react";
import { Button } from "../parts/controls";
import { Failure } from "../parts/Loaded";
import type { Draft } from "./draft";
import { byField } from "./refusals";

type State = { draft: Draft; errors: Record<string, string> };

const Context = createContext<State | undefined>(undefined);
export const useForm = () => use(Context) as State;

type Props<T> = {
  draft: Draft;
  change: UseMutationResult<T, Error, void>;
  verb: string;
  /** It returns false if the form goes on, as after a preview. */
  onDone?: (answer: T) => unknown;
  /** The name of the field to begin at. */
  focus?: (name: string) => boolean;
  /** Goes beside the button. */
  aside?: ReactNode;
  children: ReactNode;
};

function reveal(field: Element | undefined) {
  const folded = field?.closest("details");
  if (folded) folded.open = true;
  (field as HTMLElement | undefined)?.focus();
}

/** When the server refuses, it shows why at the field concerned, and keeps all that was typed. */
export function Form<T>({ draft, change, verb, onDone, focus, aside, children }: Props<T>) {
  const form = useRef<HTMLFormElement>(null);
  // A mutation says that it is pending only at the next render, and a second Enter can come before that.
  const isSending = useRef(false);
  const [refused, setRefused] = useState({ key: "", errors: {} as State["errors"] });
  const field = (isIt: (name: string) => boolean) =>
    [...(form.current?.elements ?? [])].find((each) => isIt(each.getAttribute("name") ?? ""));
  const hasBegun = useRef(false);
  // After every render until it is there: the options may still be on their way.
  useEffect(() => {
    const first = focus && !hasBegun.current ? field(focus) : undefined;
    hasBegun.current ||= first !== undefined;
    reveal(first);
  });

  function send() {
    if (isSending.current) return;
    isSending.current = true;
    change.mutate(undefined, {
      onSuccess(answer) {
        if (onDone?.(answer) !== false) draft.forget();
      },
      onError(error) {
        const errors = byField(error, draft);
        setRefused({ key: draft.key, errors });
        reveal(field((name) => name in errors));
      },
      onSettled() {
        isSending.current = false;
      },
    });
  }
  const errors = change.error ? refused.errors : {};

  return (
    <form
      ref={form}
      className="form"
      onInvalid={(event) => reveal(event.target as Element)}
      onSubmit={(event) => {
        event.preventDefault();
        send();
      }}
    >
      <Context value={{ draft, errors }}>{children}</Context>
      {Object.keys(errors).length === 0 && <Failure error={change.error} />}
      <footer>
        {aside}
        <Button type="submit" kind="primary" disabled={change.isPending}>
          {verb}
        </Button>
      </footer>
    </form>
  );
}
