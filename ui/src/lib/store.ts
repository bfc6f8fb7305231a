import { useState, useSyncExternalStore } from "react";

/** A value outside React that components can follow. */
export function store<T>(value: T) {
  const listeners = new Set<() => void>();
  const get = () => value;
  const subscribe = (listener: () => void) => {
    listeners.add(listener);
    return () => listeners.delete(listener);
  };
  return {
    get,
    subscribe,
    set(next: T) {
      value = next;
      for (const listener of listeners) listener();
    },
    use: () => useSyncExternalStore(subscribe, get),
  };
}

/** State that outlives the tab, such as words that were typed and not yet sent. */
export function useKept<T>(name: string, empty: T): [T, (value: T) => void] {
  const [value, setValue] = useState<T>(() => JSON.parse(localStorage.getItem(name) ?? "null") ?? empty);
  const keep = (next: T) => {
    setValue(next);
    if (JSON.stringify(next) === JSON.stringify(empty)) localStorage.removeItem(name);
    else localStorage.setItem(name, JSON.stringify(next));
  };
  return [value, keep];
}
