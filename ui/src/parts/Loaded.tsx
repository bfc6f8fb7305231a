import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { ErrorText } from "../text/Message";

export function Failure({ error }: { error: Error | null }) {
  return (
    error && (
      <p className="note" data-tone="bad" role="alert">
        <ErrorText error={error} />
      </p>
    )
  );
}

/** Shows an answer once there is one. Waiting and failure never look like an empty answer. */
export function Loaded<T>({
  query,
  children,
}: {
  query: UseQueryResult<T>;
  children: (data: T) => ReactNode;
}) {
  return (
    <>
      <Failure error={query.error} />
      {query.data !== undefined && children(query.data)}
      {query.isPending && (
        <p className="loading">{query.isPaused ? "Waiting for the server…" : "Loading…"}</p>
      )}
    </>
  );
}
