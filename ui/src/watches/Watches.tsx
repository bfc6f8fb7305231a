import { useQuery } from "@tanstack/react-query";
import { Radar } from "lucide-react";
import { useState } from "react";
import { answer, api, everyItem, type Schemas } from "../api/client";
import { onKinds } from "../api/live";
import { useChange, useMayWrite } from "../api/queries";
import { CardFields, cardOf } from "../board/CardFields";
import { duration } from "../lib/format";
import { go, useRoute } from "../lib/route";
import { Adder } from "../parts/Adder";
import { Ago, CardLink, Empty, Header, Loaded, Pill, Table } from "../parts/basics";
import { Form, type Typed } from "../parts/Form";
import { Some } from "../parts/Some";
import { PollPill } from "./parts";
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
  const [search, setSearch] = useState("");
  const matches = ({ name, url }: Schemas["WatchView"]) => `${name} ${url}`.toLowerCase().includes(search);
  return (
    <>
      <Header title="Watches">
        <span className="grow">
          <input
            type="search"
            aria-label="Search watches"
            placeholder="Search"
            onChange={(event) => setSearch(event.target.value.toLowerCase())}
          />
        </span>
        {useMayWrite() && <Adder title="Add watch">{() => <NewWatch />}</Adder>}
      </Header>
      <Loaded query={watches}>
        {(all) =>
          all.length === 0 ? (
            <Empty icon={Radar} title="No watches yet">
              A watch polls a page, a feed or an API, and adds a card when it changes.
            </Empty>
          ) : (
            <Some of={all.filter(matches)}>
              {(shown) => (
                <Table headings={["Watch", "Last poll", "Every", "Next", "Last card"]}>
                  {shown.map((watch) => (
                    <Row key={watch.id} {...watch} />
                  ))}
                </Table>
              )}
            </Some>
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
