// The size of the window, and how far its lists are scrolled.

import { useCallback } from "react";
import { store } from "./store";

const PHONE = matchMedia("(max-width: 720px)");
const isPhone = store(PHONE.matches);
PHONE.addEventListener("change", () => isPhone.set(PHONE.matches));

export const useIsPhone = isPhone.use;

const positions = new Map<string, [number, number]>();

/** A ref for something that scrolls. It comes back at the place where it was left. */
export const useKeptScroll = (name: string) =>
  useCallback(
    (element: HTMLElement | null) => {
      if (!element) return;
      element.scrollTo(...(positions.get(name) ?? [0, 0]));
      return () => {
        positions.set(name, [element.scrollLeft, element.scrollTop]);
      };
    },
    [name],
  );
