import { useQuery } from "@tanstack/react-query";
import { useChange, useCommand } from "../api/changes";
import { answer, api, everyItem, type Schemas } from "../api/client";
import { onKinds } from "../api/live";
import { useMayWrite } from "../api/queries";
import { Adder } from "../forms/Adder";
import { useDraft } from "../forms/draft";
import { Fields } from "../forms/Field";
import { Form } from "../forms/Form";
import { factsOf } from "../forms/facts";
import type { Spec } from "../forms/specs";
import { moment } from "../lib/format";
import { go } from "../lib/route";
import { store } from "../lib/store";
import { CardLink } from "../parts/CardLinks";
import { Copyable } from "../parts/controls";
import { Loaded } from "../parts/Loaded";
import { FactList } from "../parts/layout";
import { Pill } from "../parts/Pill";
import { askFirst } from "../parts/questions";
import { TriggerList, TriggerPane } from "./TriggerList";
import { EditTrigger, Template, TemplateFields, TriggerMenu, toastWarnings, withTemplate } from "./template";

type View = Schemas["WebhookView"];

const READS = ["webhooks"];
const NEWS = onKinds("webhook.", "alert.");
const SPECS: Spec[] = [
  { name: "name", label: "Name", placeholder: "Optional" },
  { name: "events", label: "Events", is_list: true, help: "Only these make a card; by default, all." },
  {
    name: "require",
    label: "Require",
    input: "path",
    help: "Make a card only if the payload matches this expression.",
  },
  {
    name: "secret",
    label: "Secret",
    help: "The sender's, if it has its own. Otherwise one is made for you.",
  },
];
const DELIVERIES = { waiting: "warn", made: "good", ignored: "quiet" } as const;
const addressOf = (id: number) => `#/triggers/webhooks/${id}`;
const ofWebhook = (webhook_id: number) => ({ params: { path: { webhook_id } } });
const patch = (id: number, body: Schemas["WebhookEdit"]) =>
  answer(api.PATCH("/api/webhooks/{webhook_id}", { ...ofWebhook(id), body }));

/** The server tells a new secret only once. */
const justMade = store<View | undefined>(undefined);

function showSecret(webhook: View) {
  justMade.set(webhook);
  go(addressOf(webhook.id));
}

export function Webhooks() {
  const webhooks = useQuery({
    queryKey: READS,
    queryFn: () => everyItem((query) => answer(api.GET("/api/webhooks", { params: { query } }))),
    meta: NEWS,
  });
  return (
    <section className="panel" aria-label="Webhooks">
      <header className="row">
        <h2 className="grow">Webhooks</h2>
        {useMayWrite() && <Adder title="Add webhook">{() => <NewWebhook />}</Adder>}
      </header>
      <TriggerList
        query={webhooks}
        empty="A signed request from another service becomes a card."
        addressOf={addressOf}
        Actions={Actions}
      />
    </section>
  );
}

function NewWebhook() {
  const draft = useDraft({ keptAs: "new webhook" });
  const add = useChange(READS, () =>
    answer(api.POST("/api/webhooks", { body: withTemplate<Schemas["NewWebhook"]>(draft) })).then(
      toastWarnings,
    ),
  );
  return (
    <Form draft={draft} change={add} verb="Add" onDone={showSecret}>
      <Fields specs={SPECS} />
      <TemplateFields placeholder="What should be done with each delivery?" />
    </Form>
  );
}

function Actions({ id, name, state }: View) {
  const renew = useCommand(READS, async () => showSecret(await patch(id, { secret: null })));
  if (!useMayWrite()) return null;
  return (
    <TriggerMenu
      name={name}
      address={addressOf(id)}
      isPaused={state === "paused"}
      reads={READS}
      post={(action) =>
        answer(api.POST(`/api/webhooks/{webhook_id}/${action}`, { ...ofWebhook(id), body: {} }))
      }
      remove={() => answer(api.DELETE("/api/webhooks/{webhook_id}", ofWebhook(id)))}
      more={{
        label: "Make a new secret",
        act: () =>
          askFirst("Make a new secret?", "The old one stops working at once.", "Make it", renew.mutate),
      }}
    />
  );
}

export function Webhook({ id }: { id: number }) {
  const webhook = useQuery({
    queryKey: [...READS, id],
    queryFn: () => answer(api.GET("/api/webhooks/{webhook_id}", ofWebhook(id))),
    meta: NEWS,
  });
  const made = justMade.use();
  return (
    <Loaded query={webhook}>
      {(found) => (
        <>
          <TriggerPane of={found} actions={<Actions {...found} />}>
            <FactList
              facts={{
                Address: <Copyable text={found.url} />,
                ...factsOf(SPECS, { ...found, name: null }),
                Secret: made?.id === id && made.secret && (
                  <>
                    <Copyable text={made.secret} />
                    <small>Give it to the sender now. It is not shown again.</small>
                  </>
                ),
                Cards: `${found.cards_today} today`,
                Waiting:
                  found.waiting > 0 &&
                  `${found.waiting}${found.due_at ? `, until ${moment(found.due_at)}` : ""}`,
              }}
            />
            <Template card={found.card} />
            <Deliveries webhook_id={id} />
          </TriggerPane>
          <EditTrigger
            title="Edit the webhook"
            editing={found}
            reads={READS}
            save={(draft) => patch(id, withTemplate(draft))}
          >
            <Fields
              specs={SPECS.map((spec) =>
                spec.name === "secret" ? { ...spec, help: "Blank keeps the one it has." } : spec,
              )}
            />
            <TemplateFields of={found} />
          </EditTrigger>
        </>
      )}
    </Loaded>
  );
}

function Deliveries({ webhook_id }: { webhook_id: number }) {
  const deliveries = useQuery({
    queryKey: ["deliveries", webhook_id],
    queryFn: () =>
      answer(
        api.GET("/api/webhooks/{webhook_id}/deliveries", {
          params: { path: { webhook_id }, query: { order: "newest" } },
        }),
      ),
    meta: NEWS,
  });
  return (
    <section className="panel" aria-label="Deliveries">
      <h2>Latest deliveries</h2>
      <Loaded query={deliveries}>
        {({ items }) => (
          <ol className="list">
            {items.length === 0 && <li className="dim">None yet</li>}
            {items.map(({ id, at, event, status, detail, card }) => (
              <li key={id} className="row">
                <time className="dim">{moment(at)}</time>
                <Pill tone={DELIVERIES[status]}>{status}</Pill>
                <span className="grow why">
                  {event} {detail}
                </span>
                {card && <CardLink id={card} />}
              </li>
            ))}
          </ol>
        )}
      </Loaded>
    </section>
  );
}
