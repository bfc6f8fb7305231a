// What to know before merging a card, and what became of its merge.

import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useCommand } from "../api/changes";
import { answer, api } from "../api/client";
import { onKinds } from "../api/live";
import { useIsOwner } from "../api/queries";
import { CARD_READS, type Card, ofCard } from "../card/queries";
import type { Compared } from "../diff/queries";
import { moment, plural } from "../lib/format";
import { CardLinks } from "../parts/CardLinks";
import { Button, Tick } from "../parts/controls";
import { Output } from "../parts/layout";
import { Pill } from "../parts/Pill";
import { Markdown } from "../text/Markdown";
import { Message, withoutFlags } from "../text/Message";
import { EvidencePills, flagName } from "./Evidence";
import { useWishes } from "./Merge";
import { PullRequest } from "./PullRequest";
import { useQueue } from "./queries";

export function Review({ card, onCompare }: { card: Card; onCompare: (compared: Compared) => void }) {
  const { evidence, resolution } = card;
  const isOwner = useIsOwner();
  const place = (useQueue().data ?? []).findIndex((queued) => queued.card === card.id) + 1;
  const withdraw = useCommand(CARD_READS, () =>
    answer(api.DELETE("/api/cards/{card_id}/merge", ofCard(card.id))),
  );
  const accept = useCommand(CARD_READS, () =>
    answer(
      api.POST("/api/cards/{card_id}/accept", {
        ...ofCard(card.id),
        body: { flags: (evidence?.flags ?? []).map((flag) => flag.fingerprint) },
      }),
    ),
  );
  const isInReview = card.state === "review";
  return (
    <>
      {place > 0 && (
        <div className="row">
          <span>Number {place} in the merge queue.</span>
          {isOwner && <Button onClick={() => withdraw.mutate()}>Withdraw the merge</Button>}
        </div>
      )}
      <MergeFailure card={card} isQueued={place > 0} />
      {resolution && (
        <div className="row">
          <span>Its agent resolved a conflict in {resolution.files.join(", ")}.</span>
          <Button onClick={() => onCompare({ resolution: true })}>Show the resolution</Button>
        </div>
      )}
      <div className="row">
        {isInReview && <EvidencePills evidence={evidence} />}
        {isInReview && <Conflicts card={card} />}
        <PullRequest card={card} />
        {isOwner && isInReview && card.pr && Boolean(evidence?.flags.length) && !evidence?.accepted && (
          <Button onClick={() => accept.mutate()}>Accept its flags for the pull request</Button>
        )}
      </div>
      {isInReview && <Findings card={card} />}
      {isInReview && isOwner && place === 0 && <CommitMessage card={card} />}
    </>
  );
}

function MergeFailure({
  card: { merge_failure: failure, state },
  isQueued,
}: {
  card: Card;
  isQueued: boolean;
}) {
  if (!failure || state === "done" || state === "cancelled") return null;
  const isWithAgent = state === "ready" || state === "starting" || state === "running";
  const next = isQueued
    ? "It keeps its place in the queue, and is merged if this can be resolved."
    : isWithAgent
      ? "Its agent has been told, and works on the newest base. The card then comes back to review."
      : "Nothing was merged. Review the card as it is now, then merge it again.";
  return (
    <section className="finding" data-tone="bad" aria-label="Failed merge">
      <p className="words">
        <strong>The merge failed at {moment(failure.at)}:</strong>{" "}
        <Message text={withoutFlags(failure.why, [])} />
      </p>
      {failure.output && <Output label="Output of the merge">{failure.output}</Output>}
      <p className="words">{next}</p>
    </section>
  );
}

function Findings({ card: { evidence } }: { card: Card }) {
  const review = evidence?.review;
  // The flags and a failed merge are among them, and are told in full below and above.
  const others = evidence?.concerns
    .slice(evidence.flags.length)
    .filter((why) => !why.startsWith("Its last merge"));
  return (
    <>
      {others?.map((why) => (
        <div key={why} className="finding" data-tone="warn">
          <p className="words">{why}</p>
        </div>
      ))}
      {evidence?.flags
        .filter(({ kind }) => kind !== "reviewer" || !review)
        .map(({ kind, detail, files }) => {
          const [first, ...rest] = detail.split("\n");
          return (
            <section key={kind + detail} className="finding" data-tone="warn" aria-label={flagName(kind)}>
              <p className="words">
                {first} {files.length > 0 && <code>{files.join(", ")}</code>}
              </p>
              {rest.length > 0 && (
                <Output label={`More on ${flagName(kind)}`}>{rest.join("\n").trim()}</Output>
              )}
            </section>
          );
        })}
      {review && (
        <section className="finding" data-tone={review.approve ? "good" : "warn"} aria-label="Review">
          <strong>
            {review.agent} {review.approve ? "approves" : "objects"}
            {Boolean(review.comments?.length) &&
              `, with ${plural(review.comments?.length ?? 0, "comment")} in the diff`}
          </strong>
          <Markdown text={review.summary} />
        </section>
      )}
    </>
  );
}

function Conflicts({ card: { id: card_id } }: { card: Card }) {
  const [with_cards, setWithCards] = useState(false);
  const { data, error } = useQuery({
    queryKey: ["conflicts", card_id, with_cards],
    queryFn: () =>
      answer(
        api.GET("/api/cards/{card_id}/conflicts", { params: { path: { card_id }, query: { with_cards } } }),
      ),
    meta: onKinds("merge.landed", "card.moved"),
  });
  if (!data) return error && <Pill title={error.message}>conflicts unknown</Pill>;
  return (
    <>
      {data.files.length > 0 ? (
        <Pill tone="warn" title={data.files.join("\n")}>
          conflicts with {data.into} in {plural(data.files.length, "file")}
        </Pill>
      ) : (
        <Pill>merges cleanly</Pill>
      )}
      {!with_cards ? (
        <button type="button" className="link" onClick={() => setWithCards(true)}>
          And with other cards?
        </button>
      ) : data.cards?.length ? (
        <small>
          It collides with <CardLinks ids={data.cards.map(({ card }) => card)} />
        </small>
      ) : (
        <small>It collides with no other card.</small>
      )}
    </>
  );
}

function CommitMessage({ card }: { card: Card }) {
  const [wishes, setWishes] = useWishes(card);
  const own = wishes.message ?? null;
  const setOwn = (message?: string) => setWishes({ ...wishes, message });
  const message = own ?? card.commit_message ?? card.title;
  return (
    <details className="commit" open={card.merge_failure?.why.includes("--message") || undefined}>
      <summary className="clip">
        Commit message{own !== null && ", edited"}
        {wishes.no_verify && ", without its hook"}: <span className="words">{message.split("\n")[0]}</span>
      </summary>
      <div className="row">
        <textarea
          className="grow mono"
          aria-label="Commit message"
          value={message}
          onChange={(event) => setOwn(event.target.value)}
          onKeyDown={(event) => event.key === "Escape" && event.currentTarget.blur()}
        />
        {own !== null && <Button onClick={() => setOwn()}>Undo the edit</Button>}
      </div>
      <Tick
        label="Skip the commit-msg hook"
        checked={Boolean(wishes.no_verify)}
        onChange={(event) => setWishes({ ...wishes, no_verify: event.target.checked || undefined })}
      />
    </details>
  );
}
