import { useQuery } from "@tanstack/react-query";
import { Radar } from "lucide-react";
import { useChange } from "../api/changes";
import { answer, api, everyItem, type Schemas } from "../api/client";
import { onKinds } from "../api/live";
import { useMayWrite } from "../api/queries";
import { CardFields, cardOf } from "../board/CardFields";
import { duration } from "../lib/format";
import { go, useRoute } from "../lib/route";
import { Adder } from "../parts/Adder";
import { Ago } from "../parts/Ago";
import { CardLink } from "../parts/CardLinks";
import { Form, type Typed } from "../parts/Form";
import { Loaded } from "../parts/Loaded";
import { Empty, Header } from "../parts/layout";
import { Pill } from "../parts/Pill";
import { useSearch } from "../parts/search";
import { LongTable } from "../parts/tables";
import { PollPill } from "./PollPill";
import { TargetFields, watchOf } from "./TargetFields";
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
  return (
    <>
      <Header title="Watches">
        {search.field}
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
              items={all.filter(({ name, url }) => search.finds(`${name} ${url}`))}
              row={(watch) => <Row key={watch.id} {...watch} />}
            />
          )
        }
      </Loaded>
    </>
  );
}

function NewWatch() {
  const add = useChange(["watches"], async (form: Typed) => {
    const body = { ...watchOf(form), card: cardOf(form) };
    return (await answer(api.POST("/api/watches", { body }))) as Schemas["WatchView"];
  });
  return (
    <Form change={add} verb="Add" onDone={({ id }) => go(`#/watches/${id}`)}>
      <TargetFields />
      <CardFields placeholder="What should be done when it changes?" />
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
