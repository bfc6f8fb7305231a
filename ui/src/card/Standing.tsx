// Why the card is where it is, and the way on.

import { useChange, useCommand } from "../api/changes";
import { ApiError, answer, api } from "../api/client";
import { useIsOffline, useIsOwner, useMayWrite, useOptions } from "../api/queries";
import type { Compared } from "../diff/queries";
import { useEditing } from "../lib/route";
import { Button } from "../parts/controls";
import { Failure } from "../parts/Loaded";
import { Output } from "../parts/layout";
import { toast } from "../parts/Toasts";
import { WorkedOnBy } from "../parts/WorkedOnBy";
import { Review } from "../review/Review";
import { Markdown } from "../text/Markdown";
import { Message, withoutFlags } from "../text/Message";
import { CARD_READS, type Card, ofCard, useCardContext } from "./queries";

type Props = { card: Card; mayChange: boolean };
type More = { onHandled: () => void; onCompare: (compared: Compared) => void };

export function Standing({ onCompare, ...props }: Props & More) {
  const { card } = props;
  const context = useCardContext(card.id).data;
  const isOffline = useIsOffline(card.runner) && card.open_run !== null;
  const isAsking = card.state === "asking";
  const question =
    isAsking && card.why?.includes(context?.question?.slice(0, 200) ?? "\0") && context?.question;
  const summary = card.state === "review" || card.state === "done" ? card.summary : null;
  const isToldBelow =
    card.why === summary ||
    (card.state === "review" && card.evidence?.concerns.join(" ").startsWith(card.why ?? "")) ||
    (card.merge_failure && card.why?.includes(card.merge_failure.why));
  const tone = card.state === "tripped" ? "bad" : isAsking ? "ask" : undefined;
  return (
    <section className="standing" data-tone={tone} aria-label="Standing">
      {card.state === "tripped" && <h2>The breaker is open: this card does not start again by itself</h2>}
      {isAsking && <h2>It needs your answer</h2>}
      {isOffline && (
        <p data-tone="warn">Its runner, {card.runner}, is offline. Nothing is known of the run.</p>
      )}
      {question ? <Markdown text={question} /> : !isToldBelow && <Why card={card} />}
      {summary && (card.agent ? <Markdown text={summary} /> : <Output label="Summary">{summary}</Output>)}
      <WorkedOnBy agents={context?.worked_on_by} />
      {card.state === "tripped" ? <Trip {...props} /> : <Remedies {...props} />}
      <BlockedHosts {...props} />
      {card.repo && <Review card={card} onCompare={onCompare} />}
    </section>
  );
}

/** A trip's reason is an error as it was printed. Any other begins with a sentence, which output may follow. */
function Why({ card: { id, why, error, state } }: { card: Card }) {
  const [first = "", ...lines] = `${state === "tripped" ? "\n" : ""}${why ?? ""}`.split("\n");
  const options = useOptions();
  const cause = state === "tripped" && error && !why?.includes(error) ? error : "";
  const output = [...lines, cause].join("\n").trim();
  return (
    <>
      {first && (
        <p className="words">
          <Message text={withoutFlags(first, options)} card={id} />
        </p>
      )}
      {output && (
        <Output label="Why">
          <Message text={output} card={id} />
        </Output>
      )}
    </>
  );
}

/** A button for each option that the card's reason points to. */
function EditButtons({ card }: { card: Card }) {
  const editing = useEditing();
  const hasCancelledParent = useCardContext(card.id).data?.parents.some(({ state }) => state === "cancelled");
  const flags: string[] = [
    ...(card.why?.replace(/`[^`]*`/g, "").match(/--[a-z-]+/g) ?? []),
    ...(hasCancelledParent && card.runs?.length === 0 ? ["--after"] : []),
    ...(card.state !== "ready" && card.runs?.at(-1)?.passed === false ? ["--check"] : []),
    ...(card.skills?.some((skill) => card.why?.includes(skill)) ? ["--skill"] : []),
  ];
  return useOptions()
    .filter(({ flag, is_editable }) => is_editable && flags.includes(flag))
    .map(({ flag, label }) => (
      <Button key={flag} onClick={() => editing.open(flag)}>
        Edit “{label}”
      </Button>
    ));
}

function Remedies({ card, mayChange }: Props) {
  const retry = useCommand(CARD_READS, () =>
    answer(api.POST("/api/cards/{card_id}/say", { ...ofCard(card.id), body: { text: "Try again." } })),
  );
  const hasNoQuestion = useCardContext(card.id).data?.question === null;
  if (!mayChange || card.open_run !== null || card.state === "review" || card.plan === card.id) return null;
  return (
    <div className="row">
      {card.state === "asking" && hasNoQuestion && (
        <Button disabled={retry.isPending} onClick={() => retry.mutate()}>
          Retry
        </Button>
      )}
      <EditButtons card={card} />
    </div>
  );
}

function Trip({ card, mayChange, onHandled }: Props & Pick<More, "onHandled">) {
  const editing = useEditing();
  const reset = useChange(CARD_READS, async (force: boolean) => {
    await answer(api.POST("/api/cards/{card_id}/reset", { ...ofCard(card.id), body: { force } }));
    onHandled();
  });
  const early =
    reset.error instanceof ApiError && reset.error.problem.code === "reset_too_early"
      ? reset.error.message
      : undefined;
  if (!useMayWrite()) return null;
  return (
    <>
      {early ? (
        <p className="note" data-tone="bad" role="alert">
          {/* The rest repeats the cause and names commands, for which there are buttons below. */}
          <Message text={`${early.split(/Wait until then/)[0]}Wait until then, or change what is run.`} />
        </p>
      ) : (
        <Failure error={reset.error} />
      )}
      <div className="row">
        <Button kind="primary" disabled={reset.isPending} onClick={() => reset.mutate(false)}>
          Reset
        </Button>
        {early?.includes("--force") && (
          <Button kind="danger" onClick={() => reset.mutate(true)}>
            Force the reset
          </Button>
        )}
        {mayChange && <Button onClick={() => editing.open()}>Edit</Button>}
        {mayChange && <EditButtons card={card} />}
        <small>Fix the cause first. A reset allows one more try.</small>
      </div>
    </>
  );
}

function BlockedHosts({ card, mayChange }: Props) {
  const allow = useCommand(CARD_READS, async (host: string) => {
    const hosts = [...(card.hosts ?? []), host];
    await answer(api.PATCH("/api/cards/{card_id}", { ...ofCard(card.id), body: { hosts } }));
    toast({ text: `Its next run may reach ${host}.` });
  });
  const mayAllow = useIsOwner() && mayChange && card.open_run === null;
  if (card.blocked_hosts.length === 0 || !card.actions.includes("edit")) return null;
  return (
    <div className="row">
      <span className="dim">The sandbox refused:</span>
      {card.blocked_hosts.map((host) =>
        mayAllow ? (
          <Button key={host} disabled={allow.isPending} onClick={() => allow.mutate(host)}>
            Allow {host}
          </Button>
        ) : (
          <code key={host}>{host}</code>
        ),
      )}
      {card.open_run !== null && <small>To allow one, pause the card.</small>}
    </div>
  );
}
