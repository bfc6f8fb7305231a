// Triggers that other services set off: labelled issues and webhooks.

import { useRoute } from "../lib/route";
import { Header } from "../parts/layout";
import { IssueTrigger, IssueTriggers } from "./Issues";
import { Webhook, Webhooks } from "./Webhooks";

export function Triggers() {
  const [, kind, id] = useRoute().path;
  if (kind === "issues") return <IssueTrigger id={Number(id)} />;
  if (kind === "webhooks") return <Webhook id={Number(id)} />;
  return (
    <>
      <Header title="Triggers" />
      <div className="pane stack">
        <IssueTriggers />
        <Webhooks />
      </div>
    </>
  );
}
