import { type KeyboardEvent as ReactKeyboardEvent, useEffect, useEffectEvent } from "react";

export const OWNS_KEYS = "input:not([type=checkbox]), textarea, select, [role=dialog], [role=menu]";

/** Single keys, which count unless a field, a dialog or a menu has the focus. */
export function useKeys(keys: Record<string, (() => void) | false | undefined>, { repeats = true } = {}) {
  const press = useEffectEvent((event: KeyboardEvent) => {
    const act = keys[event.key];
    if (!act || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target instanceof Element && event.target.closest(OWNS_KEYS)) return;
    event.preventDefault();
    if (repeats || !event.repeat) act();
  });
  useEffect(() => {
    const listener = (event: KeyboardEvent) => press(event);
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  }, []);
}

/** For a virtual list. The browser would glide there, and stop short when a row is measured on the way. */
export function jumpToEnds(event: ReactKeyboardEvent<HTMLElement>) {
  const top = { Home: 0, End: event.currentTarget.scrollHeight }[event.key];
  if (top === undefined || (event.target as Element).closest(OWNS_KEYS)) return;
  event.preventDefault();
  event.currentTarget.scrollTo({ top });
}

/** For a textarea: Enter sends its form, and Shift+Enter begins a new line. A phone's keyboard lacks that. */
export function sendOnEnter(event: ReactKeyboardEvent<HTMLTextAreaElement>) {
  if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
  if (matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  event.currentTarget.form?.requestSubmit();
}
