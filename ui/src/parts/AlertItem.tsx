import type { Schemas } from "../api/client";
import { between, moment } from "../lib/format";
import { Ago } from "./Ago";
import { CardLinks } from "./CardLinks";
import { Pill } from "./Pill";

export function AlertItem({ kind, message, cards, raised_at, resolved_at }: Schemas["AlertView"]) {
  return (
    <li>
      <div className="row">
        <Pill tone={resolved_at ? "quiet" : "bad"}>{kind.replaceAll("_", " ")}</Pill>
        <span className="grow">
          <CardLinks ids={cards} />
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
      <p className="text">{message}</p>
    </li>
  );
}
