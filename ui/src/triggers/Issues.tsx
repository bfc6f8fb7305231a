import { useQuery } from "@tanstack/react-query";
import { useChange } from "../api/changes";
import { answer, api, everyItem, type Schemas } from "../api/client";
import { onKinds } from "../api/live";
import { useIsOwner } from "../api/queries";
import { Adder } from "../forms/Adder";
import { useDraft } from "../forms/draft";
import { Fields } from "../forms/Field";
import { Form } from "../forms/Form";
import { factsOf } from "../forms/facts";
import type { Spec } from "../forms/specs";
import { go } from "../lib/route";
import { Ago } from "../parts/Ago";
import { CardLink, WebLink } from "../parts/CardLinks";
import { Loaded } from "../parts/Loaded";
import { FactList } from "../parts/layout";
import { Pill } from "../parts/Pill";
import { StateBadge } from "../parts/states";
import { TriggerList, TriggerPane } from "./TriggerList";
import { EditTrigger, Template, TemplateFields, TriggerMenu, toastWarnings, withTemplate } from "./template";

type View = Schemas["IssueTriggerView"];

const READS = ["issue triggers"];
const NEWS = onKinds("issue.", "alert.", "card.moved");
const SPECS: Spec[] = [
  {
    name: "label",
    label: "Label",
    required: true,
    help: "It counts only if someone with write access sets it.",
  },
  { name: "every", label: "Every", input: "duration", placeholder: "1m" },
];
/** An issue's card takes the issue's title, and always opens a pull request. */
const FIXED = ["title", "pr"];
const addressOf = (id: number) => `#/triggers/issues/${id}`;
const ofTrigger = (trigger_id: number) => ({ params: { path: { trigger_id } } });

export function IssueTriggers() {
  const triggers = useQuery({
    queryKey: READS,
    queryFn: () => everyItem((query) => answer(api.GET("/api/issue-triggers", { params: { query } }))),
    meta: NEWS,
  });
  return (
    <section className="panel" aria-label="Issue triggers">
      <header className="row">
        <h2 className="grow">GitHub issues</h2>
        {useIsOwner() && <Adder title="Add issue trigger">{() => <NewTrigger />}</Adder>}
      </header>
      <TriggerList
        query={triggers}
        empty="An issue that gets a chosen label becomes a card and a pull request."
        addressOf={addressOf}
        Actions={Actions}
      />
    </section>
  );
}

function NewTrigger() {
  const draft = useDraft({
    keptAs: "new issue trigger",
    start: { "card.prompt": "Resolve the issue below." },
  });
  const add = useChange(READS, () =>
    answer(api.POST("/api/issue-triggers", { body: withTemplate<Schemas["NewIssueTrigger"]>(draft) })).then(
      toastWarnings,
    ),
  );
  return (
    <Form draft={draft} change={add} verb="Add" onDone={({ id }) => go(addressOf(id))}>
      <Fields specs={SPECS} />
      <TemplateFields without={FIXED} needsRepository />
    </Form>
  );
}

const Actions = ({ id, name, paused }: View) =>
  useIsOwner() && (
    <TriggerMenu
      name={name}
      address={addressOf(id)}
      isPaused={paused}
      reads={READS}
      post={(action) =>
        answer(api.POST(`/api/issue-triggers/{trigger_id}/${action}`, { ...ofTrigger(id), body: {} }))
      }
      remove={() => answer(api.DELETE("/api/issue-triggers/{trigger_id}", ofTrigger(id)))}
    />
  );

export function IssueTrigger({ id }: { id: number }) {
  const trigger = useQuery({
    queryKey: [...READS, id],
    queryFn: () => answer(api.GET("/api/issue-triggers/{trigger_id}", ofTrigger(id))),
    meta: NEWS,
  });
  return (
    <Loaded query={trigger}>
      {(found) => (
        <>
          <TriggerPane of={found} actions={<Actions {...found} />}>
            <FactList
              facts={{
                Reads: <code>{found.address}</code>,
                ...factsOf(SPECS, found),
                "Last poll": found.polled_at ? <Ago at={found.polled_at} /> : "none yet",
              }}
            />
            <Template card={found.template} />
            <Tracked trigger_id={id} />
          </TriggerPane>
          <EditTrigger
            title="Edit the issue trigger"
            editing={{ ...found, card: found.template }}
            reads={READS}
            save={(draft) =>
              answer(
                api.PATCH("/api/issue-triggers/{trigger_id}", {
                  ...ofTrigger(id),
                  body: withTemplate<Schemas["IssueTriggerEdit"]>(draft),
                }),
              )
            }
          >
            <Fields specs={SPECS} />
            <TemplateFields of={found} without={FIXED} needsRepository />
          </EditTrigger>
        </>
      )}
    </Loaded>
  );
}

function Tracked({ trigger_id }: { trigger_id: number }) {
  const issues = useQuery({
    queryKey: ["issues", trigger_id],
    queryFn: () =>
      everyItem((query) =>
        answer(
          api.GET("/api/issue-triggers/{trigger_id}/issues", { params: { path: { trigger_id }, query } }),
        ),
      ),
    meta: NEWS,
  });
  return (
    <section className="panel" aria-label="Issues">
      <h2>Issues</h2>
      <Loaded query={issues}>
        {(all) => (
          <ul className="list">
            {all.length === 0 && <li className="dim">None has had the label yet</li>}
            {all.toReversed().map(({ id, number, url, title, card, card_state, ignored }) => (
              <li key={id}>
                <div className="row">
                  <span className="grow clip">
                    <WebLink url={url}>
                      Issue {number}: {title}
                    </WebLink>
                  </span>
                  {card && <CardLink id={card} />}
                  {card_state ? <StateBadge state={card_state} /> : ignored && <Pill>ignored</Pill>}
                </div>
                {ignored && <p className="why">{ignored}</p>}
              </li>
            ))}
          </ul>
        )}
      </Loaded>
    </section>
  );
}
