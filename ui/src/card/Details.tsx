import type { ReactNode } from "react";
import { useIsOwner } from "../api/queries";
import { compact, count, dollars, duration, moment } from "../lib/format";
import { CardLinks } from "../parts/CardLinks";
import { Copyable } from "../parts/controls";
import { CardGit } from "../parts/git";
import { FactList, Scrolling } from "../parts/layout";
import { Ports } from "./Ports";
import type { Card } from "./queries";
import { ScorePlot } from "./ScorePlot";

export function Details({ card }: { card: Card }) {
  const code = (text?: string | null) => text && <code>{text}</code>;
  const isOwner = useIsOwner();
  const runs = card.runs ?? [];
  /** Says so when some runs did not tell. */
  const spent = (name: "tokens" | "cost_usd", show: (value: number | null) => string) => {
    const known = runs.map((run) => run[name]).filter((value) => value !== null);
    if (known.length === 0) return card.agent && runs.length > 0 && show(null);
    return `${known.length < runs.length ? "at least " : ""}${show(known.reduce((a, b) => a + b))}`;
  };
  const grants = [
    card.network && "network",
    ...[card.hosts, card.readable, card.env, card.writable, card.devices].flat(),
  ].filter(Boolean);
  const facts: Record<string, ReactNode> = {
    Project: card.project,
    Agent: card.agent,
    Command: code(card.run),
    Model: card.model,
    Skills: card.skills?.join(", "),
    Runner: card.runner,
    Labels: card.on?.join(", "),
    Shift: card.keep_going ? "keeps going until it ends" : card.shift_only && "runs only in one",
    After: card.after.length > 0 && <CardLinks ids={card.after} />,
    Priority: card.priority !== 0 && card.priority,
    Setup: code(card.setup),
    Check: code(card.check),
    Score: code(card.score),
    "Time limit": duration(Number(card.timeout)),
    Protected: card.protect?.join(", "),
    Lock: card.lock,
    Sandbox: card.confined ? ["sandboxed", ...grants].join(" + ") : "not sandboxed",
    "Blocked hosts":
      card.blocked_hosts.length > 0 &&
      code(card.blocked_hosts.map((host) => `--allow-host ${host}`).join(" ")),
    Flags: card.evidence?.flags.map(({ detail, files }) => [detail, ...files].join(" ")).join(" "),
    Subfolder: code(card.dir),
    Repository: code(card.repo),
    Base: card.base,
    "Pull request": card.pr_url && <PullRequest url={card.pr_url} state={card.pr_state} />,
    Worked: runs.length > 0 && duration(runs.reduce((sum, run) => sum + run.seconds, 0)),
    Tokens: spent("tokens", compact),
    Cost: spent("cost_usd", (value) =>
      dollars(
        value,
        runs.some((run) => run.is_estimate),
      ),
    ),
    Added: `${moment(card.created_at)} by ${card.created_by}`,
  };
  return (
    <Scrolling className="side" label="Details">
      <dl className="counts">
        {Object.entries(card.totals).map(([name, total]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{count(total)}</dd>
          </div>
        ))}
      </dl>
      {card.scores.length > 0 && <ScorePlot card={card} />}
      <FactList facts={facts} />
      {card.branch && card.runner && <CardGit card={card} />}
      {card.worktree && <Copyable text={card.worktree} />}
      {isOwner && card.worktree && <Ports card={card} />}
    </Scrolling>
  );
}

const PullRequest = ({ url, state }: { url: string; state: string | null }) =>
  /^https?:\/\//.test(url) ? (
    <a href={url} target="_blank" rel="noreferrer">
      {state ?? url}
    </a>
  ) : (
    url
  );
