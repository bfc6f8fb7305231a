// What has been typed into a form.

import { useState } from "react";
import { randomKey } from "../lib/format";
import { putAt, type Spec, toText, toValue, type Values, valueAt } from "./specs";

type Typed = { texts: Record<string, string>; key: string };
export type Draft = ReturnType<typeof useDraft>;

const kept = new Map<string, Typed>();

/** Puts texts into a form before it opens. */
export const prefill = (keptAs: string, texts: Typed["texts"]) =>
  kept.set(keptAs, { texts: { ...kept.get(keptAs)?.texts, ...texts }, key: randomKey() });

type Options = {
  /** What the form changes. */
  editing?: object;
  /** With it, closing the form loses nothing. */
  keptAs?: string;
  start?: Typed["texts"];
};

export function useDraft({ editing, keptAs, start = {} }: Options = {}) {
  // As it was when the form opened, so that what others change meanwhile is not taken for an edit.
  const [original] = useState(editing);
  const [typed, setTyped] = useState<Typed>(
    () => kept.get(keptAs ?? "") ?? { texts: start, key: randomKey() },
  );
  const [shown] = useState(new Map<string, Spec>());
  const before = (spec: Spec) => toText(spec, valueAt(original, spec.name));
  const text = (spec: Spec) => typed.texts[spec.name] ?? spec.initial ?? before(spec);
  return {
    original,
    /** The fields that are in the form now. */
    shown,
    /** The same for as long as nothing is typed, so that sending it twice adds nothing twice. */
    key: typed.key,
    text,
    set(texts: Typed["texts"]) {
      const next = { texts: { ...typed.texts, ...texts }, key: randomKey() };
      if (keptAs) kept.set(keptAs, next);
      setTyped(next);
    },
    forget: () => kept.delete(keptAs ?? ""),
    /** The shown fields that differ from the original, as a request. A cleared one is null. */
    changes<Body = Values>() {
      const body: Values = {};
      for (const spec of shown.values())
        if (text(spec).trim() !== before(spec).trim()) putAt(body, spec.name, toValue(spec, text(spec)));
      return body as Body;
    },
  };
}
