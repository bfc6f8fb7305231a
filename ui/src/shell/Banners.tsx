// Says so when what the page shows may not be true.

import { useSyncExternalStore } from "react";
import { cache, connection, trueUntil } from "../api/live";
import { useStatus } from "../api/queries";
import { moment } from "../lib/format";

const onCacheChange = (listener: () => void) =>
  cache.getQueryCache().subscribe(() => queueMicrotask(listener));

function Lost({ heard }: { heard: number }) {
  const at = useSyncExternalStore(onCacheChange, () => trueUntil(heard));
  return (
    <p className="banner" data-tone="bad" role="alert">
      <strong>The server does not answer.</strong> What you see is from{" "}
      <time dateTime={new Date(at).toISOString()}>{moment(at)}</time>. The page keeps trying, and catches up
      by itself.
    </p>
  );
}

export function Banners() {
  const now = connection.use();
  const status = useStatus();
  const stale = Object.entries(status.data?.loops ?? {}).filter(([, loop]) => loop.stale);
  if (now?.state === "lost") return <Lost heard={now.since} />;
  if (status.error) {
    return (
      <p className="banner" data-tone="warn" role="alert">
        <strong>The server's health is unknown.</strong> {status.error.message}
      </p>
    );
  }
  return (
    stale.length > 0 && (
      <p className="banner" data-tone="warn" role="alert">
        <strong>No heartbeat from: {stale.map(([name]) => name).join(", ")}.</strong> That work is not being
        done. <a href="#/alerts">See the loops</a>
      </p>
    )
  );
}
