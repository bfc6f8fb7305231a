import { type ReactNode, useState } from "react";
import { count } from "../lib/format";
import { Button } from "./basics";

const AT_ONCE = 250;

/** The beginning of a long list, and a button for more. */
export function Some<T>({ of, children }: { of: T[]; children: (shown: T[]) => ReactNode }) {
  const [shown, setShown] = useState(AT_ONCE);
  return (
    <div className="pane flush">
      {children(of.slice(0, shown))}
      {of.length > shown && (
        <Button onClick={() => setShown(shown + AT_ONCE)}>Show more of {count(of.length - shown)}</Button>
      )}
    </div>
  );
}
