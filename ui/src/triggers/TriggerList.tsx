// The list of issue triggers or of webhooks, and the frame of the view of one.

import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { CardLink } from "../parts/CardLinks";
import { Loaded } from "../parts/Loaded";
import { ItemHeader } from "../parts/layout";
import { Pill } from "../parts/Pill";
import { Message } from "../text/Message";

type Trigger = { id: number; name: string; error: string | null; last_card: number | null } & (
  | { paused: boolean }
  | { state: string }
);

function State({ of }: { of: Trigger }) {
  if ("paused" in of ? of.paused : of.state === "paused") return <Pill tone="quiet">paused</Pill>;
  return of.error ? <Pill tone="bad">failing</Pill> : <Pill tone="good">active</Pill>;
}

type ListProps<View> = {
  query: UseQueryResult<View[]>;
  empty: string;
  addressOf: (id: number) => string;
  Actions: (trigger: View) => ReactNode;
};

export const TriggerList = <View extends Trigger>({ query, empty, addressOf, Actions }: ListProps<View>) => (
  <Loaded query={query}>
    {(all) => (
      <ul className="list">
        {all.length === 0 && <li className="dim">{empty}</li>}
        {all.map((trigger) => (
          <li key={trigger.id} className="row">
            <a className="grow clip" href={addressOf(trigger.id)}>
              {trigger.name}
            </a>
            {trigger.last_card && <CardLink id={trigger.last_card} />}
            <State of={trigger} />
            <Actions {...trigger} />
          </li>
        ))}
      </ul>
    )}
  </Loaded>
);

export const TriggerPane = ({
  of,
  actions,
  children,
}: {
  of: Trigger;
  actions: ReactNode;
  children: ReactNode;
}) => (
  <>
    <ItemHeader back={{ href: "#/triggers", label: "Back to the triggers" }} title={of.name}>
      <State of={of} />
      {actions}
    </ItemHeader>
    <div className="pane stack">
      {of.error && (
        <p className="note" data-tone="bad">
          <Message text={of.error} />
        </p>
      )}
      {children}
    </div>
  </>
);
