import type { Schemas } from "../api/client";
import { between, moment } from "../lib/format";
import { Message } from "../text/Message";
import { Ago } from "./Ago";
import { CardLinks, OriginLink } from "./CardLinks";
import { Pill } from "./Pill";

function Subject({ watch, schedule, webhook, issue_trigger: issue, runner }: Schemas["AlertView"]) {
  if (runner) return <a href="#/runners">Runner {runner}</a>;
  const [kind, id] = Object.entries({ watch, schedule, webhook, issue }).find(([, id]) => id) ?? [];
  return kind && <OriginLink origin={`${kind}:${id}`} />;
}

export function AlertItem(alert: Schemas["AlertView"]) {
  const { kind, message, cards, raised_at, resolved_at } = alert;
  return (
    <li>
      <div className="row">
        <Pill tone={resolved_at ? "quiet" : "bad"}>{kind.replaceAll("_", " ")}</Pill>
        <span className="grow">
          <Subject {...alert} /> <CardLinks ids={cards} />
        </span>
        {resolved_at ? (
          <small>
            {moment(raised_at)}, resolved after {between(raised_at, resolved_at)}
          </small>
        ) : (
          <small>
            raised <Ago at={raised_at} />
          </small>
        )}
      </div>
      <p className="text">
        <Message text={message} />
      </p>
    </li>
  );
}
