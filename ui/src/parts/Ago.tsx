import { useSyncExternalStore } from "react";
import { duration } from "../lib/format";
import { store } from "../lib/store";

const clock = store(Date.now());
setInterval(() => clock.set(Date.now()), 1000);

/** How long ago, or how long from now. */
export function Ago({ at }: { at: string }) {
  const text = useSyncExternalStore(clock.subscribe, () => {
    const seconds = (clock.get() - Date.parse(at)) / 1000;
    const span = duration(Math.abs(seconds)).split(" ")[0];
    return Math.abs(seconds) < 5 ? "now" : seconds > 0 ? `${span} ago` : `in ${span}`;
  });
  return (
    <time dateTime={at} title={new Date(at).toLocaleString()}>
      {text}
    </time>
  );
}
