import { useCallback, useMemo, useSyncExternalStore } from "react";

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
      if (next === value) return;
      value = next;
      for (const listener of listeners) listener();
    },
    use: () => useSyncExternalStore(subscribe, get),
  };
}

const writes = store(0);
const noteWrite = () => writes.set(writes.get() + 1);
addEventListener("storage", noteWrite);

type Update<T> = T | ((latest: T) => T);

/** State that all tabs share and that outlives them, such as words that were typed and not yet sent. */
export function useKept<T>(name: string, empty: T): [T, (next: Update<T>) => void] {
  const blank = JSON.stringify(empty);
  const kept = useSyncExternalStore(writes.subscribe, () => localStorage.getItem(name) ?? blank);
  const keep = useCallback(
    (next: Update<T>) => {
      const latest = JSON.parse(localStorage.getItem(name) ?? blank);
      const text = JSON.stringify(next instanceof Function ? next(latest) : next);
      if (text === blank) localStorage.removeItem(name);
      else localStorage.setItem(name, text);
      noteWrite();
    },
    [name, blank],
  );
  return [useMemo(() => JSON.parse(kept), [kept]), keep];
}
