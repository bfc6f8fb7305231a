import { keepPreviousData, useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { answer, api, type Schemas } from "../api/client";
import { onKinds } from "../api/live";
import { moment } from "../lib/format";
import { CardLink } from "../parts/CardLinks";
import { Button, Tick } from "../parts/controls";
import { Loaded } from "../parts/Loaded";
import { Message } from "../text/Message";
import { NEWS, PollPill } from "./PollPill";
import { TextDiff } from "./TextDiff";

type Poll = Schemas["PollView"];

export function History({ watch: watch_id }: { watch: number }) {
  const [onlyNews, setOnlyNews] = useState(false);
  const polls = useInfiniteQuery({
    queryKey: ["polls", watch_id, onlyNews],
    queryFn: ({ pageParam: after }) => {
      const query = { after, order: "newest" as const, status: onlyNews ? NEWS : undefined };
      return answer(api.GET("/api/watches/{watch_id}/polls", { params: { path: { watch_id }, query } }));
    },
    initialPageParam: 0,
    getNextPageParam: (page) => page.next,
    select: ({ pages }) => pages.flatMap((page) => page.items),
    placeholderData: keepPreviousData,
    meta: onKinds("watch."),
  });
  const latestChange = polls.data?.find((poll) => poll.has_diff);
  return (
    <section className="panel" aria-label="History">
      <header className="row">
        <h2 className="grow">History</h2>
        <Tick label="Hide unchanged" checked={onlyNews} onChange={() => setOnlyNews(!onlyNews)} />
      </header>
      <Loaded query={polls}>
        {(found) => (
          <ol className="list">
            {found.map((poll) => (
              <Entry key={poll.id} poll={poll} isLatest={poll === latestChange} />
            ))}
            {found.length === 0 && <li className="dim">No polls yet</li>}
            {polls.hasNextPage && (
              <li>
                <Button onClick={() => polls.fetchNextPage()}>Show older polls</Button>
              </li>
            )}
          </ol>
        )}
      </Loaded>
    </section>
  );
}

function Entry({ poll, isLatest }: { poll: Poll; isLatest: boolean }) {
  const [isOpen = isLatest, setOpen] = useState<boolean>();
  return (
    <li className="stack">
      <div className="row">
        <time className="dim">{moment(poll.at)}</time>
        <PollPill poll={poll} />
        <span className="grow why">
          <Message text={poll.detail ?? ""} />
        </span>
        {poll.card && <CardLink id={poll.card} />}
        {poll.has_diff && (
          <button type="button" className="link" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
            {isOpen ? "Hide diff" : "Show diff"}
          </button>
        )}
      </div>
      {isOpen && <PollDiff poll={poll} />}
    </li>
  );
}

function PollDiff({ poll: { watch: watch_id, id: poll_id } }: { poll: Poll }) {
  const poll = useQuery({
    queryKey: ["poll", poll_id],
    queryFn: () =>
      answer(api.GET("/api/watches/{watch_id}/polls/{poll_id}", { params: { path: { watch_id, poll_id } } })),
    refetchInterval: false,
  });
  return (
    <Loaded query={poll}>
      {({ diff }) => <TextDiff label={`Diff of poll ${poll_id}`} diff={diff ?? ""} />}
    </Loaded>
  );
}
