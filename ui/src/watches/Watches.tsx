import { useQuery } from "@tanstack/react-query";
import { Radar } from "lucide-react";
import { useChange } from "../api/changes";
import { answer, api, everyItem, type Schemas } from "../api/client";
import { onKinds } from "../api/live";
import { useMayWrite } from "../api/queries";
import { Adder } from "../forms/Adder";
import { useDraft } from "../forms/draft";
import { Form } from "../forms/Form";
import { duration } from "../lib/format";
import { go, setQuery, useRoute } from "../lib/route";
import { Ago } from "../parts/Ago";
import { CardLink } from "../parts/CardLinks";
import { Tick } from "../parts/controls";
import { Loaded } from "../parts/Loaded";
import { Empty, Header } from "../parts/layout";
import { Pill } from "../parts/Pill";
import { useSearch } from "../parts/search";
import { LongTable } from "../parts/tables";
import { TemplateFields, toastWarnings, withTemplate } from "../triggers/template";
import { PollPill } from "./PollPill";
import { TargetFields } from "./TargetFields";
import { Watch } from "./Watch";

export function Watches() {
  const [, id] = useRoute().path;
  return id ? <Watch id={Number(id)} /> : <AllWatches />;
}

function AllWatches() {
  const watches = useQuery({
    queryKey: ["watches"],
    queryFn: () => everyItem((query) => answer(api.GET("/api/watches", { params: { query } }))),
    meta: onKinds("watch."),
  });
  const search = useSearch("Search watches");
  const showsEnded = useRoute().query.has("ended");
  const ended = watches.data?.filter(({ state }) => state === "ended").length ?? 0;
  return (
    <>
      <Header title="Watches">
        {search.field}
        {ended > 0 && (
          <Tick
            label={`Ended (${ended})`}
            checked={showsEnded}
            onChange={() => setQuery("ended", showsEnded ? "" : "yes")}
          />
        )}
        {useMayWrite() && <Adder title="Add watch">{() => <NewWatch />}</Adder>}
      </Header>
      <Loaded query={watches}>
        {(all) =>
          all.length === 0 ? (
            <Empty icon={Radar} title="No watches yet">
              A watch polls a page, a feed or an API, and adds a card when it changes.
            </Empty>
          ) : (
            <LongTable
              headings={["Watch", "Last poll", "Every", "Next", "Last card"]}
              items={all.filter(
                ({ name, url, project, state }) =>
                  (state === "ended") === showsEnded && search.finds(name, url, project),
              )}
              row={(watch) => <Row key={watch.id} {...watch} />}
            />
          )
        }
      </Loaded>
    </>
  );
}

function NewWatch() {
  const draft = useDraft({ keptAs: "new watch" });
  const add = useChange(["watches"], async () => {
    const body = withTemplate<Schemas["NewWatch"]>(draft);
    return toastWarnings((await answer(api.POST("/api/watches", { body }))) as Schemas["WatchView"]);
  });
  return (
    <Form draft={draft} change={add} verb="Add" onDone={({ id }) => go(`#/watches/${id}`)}>
      <TargetFields />
      <TemplateFields placeholder="What should be done when it changes?" />
    </Form>
  );
}

function Row({ id, name, url, state, every, due_at, last_poll, last_card }: Schemas["WatchView"]) {
  return (
    <tr>
      <td className="wide">
        <a href={`#/watches/${id}`}>{name}</a>
        <p className="why mono">{url}</p>
      </td>
      <td>
        {last_poll ? (
          <>
            <PollPill poll={last_poll} /> <Ago at={last_poll.at} />
          </>
        ) : (
          <span className="pending">pending</span>
        )}
      </td>
      <td data-label="every">{duration(every)}</td>
      <td data-label="next">{due_at ? <Ago at={due_at} /> : <Pill>{state}</Pill>}</td>
      <td>{last_card && <CardLink id={last_card} />}</td>
    </tr>
  );
}
