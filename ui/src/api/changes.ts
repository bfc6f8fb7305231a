// How the page changes something.

import { type UseMutationOptions, useMutation } from "@tanstack/react-query";
import { toast } from "../parts/Toasts";
import { cache } from "./live";

/** A change, after which `reads` are read again at once. A form shows its refusal; see `useCommand` otherwise. */
export function useChange<Given = void, Answer = unknown>(
  reads: string[],
  change: (given: Given) => Promise<Answer>,
  options?: UseMutationOptions<Answer, Error, Given>,
) {
  return useMutation({
    mutationFn: change,
    onSettled: () => {
      for (const name of reads) cache.invalidateQueries({ queryKey: [name] });
    },
    ...options,
  });
}

/** A change made by a button, whose refusal is shown as a toast. */
export const useCommand = <Given = void, Answer = unknown>(
  reads: string[],
  change: (given: Given) => Promise<Answer>,
) => useChange(reads, change, { onError: (error) => toast({ text: error, tone: "bad" }) });
