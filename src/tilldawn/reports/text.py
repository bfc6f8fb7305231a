"""Renders a report as text. It reads the API's JSON and imports little, since the CLI uses it too."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from tilldawn.core.clock import format_duration, local_time
from tilldawn.core.text import MAX_QUOTE, counted, named, quote

Json = dict[str, Any]

_NEXT_STEP = {
    "tripped": "read tilldawn logs {card}, fix the cause, then tilldawn reset {card}",
    "asking": "tilldawn say {card} TEXT",
}
TRIAGE = {"ready": "ready to merge", "look": "needs a look", "unchecked": "unchecked"}
_SPENDING = ("tokens", "cost_usd", "runs_without_cost")
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$@]")


@dataclass(frozen=True)
class Section:
    """A heading and its lines, ready to print as text or Markdown."""

    heading: str
    lines: list[str]


def title(report: Json) -> str:
    span = f"{_moment(report['since'])} to {_moment(report['until'])}"
    if report["shift"] is None:
        return f"Report for {span}"
    state = "" if report["is_final"] else f" (open until {_moment(report['deadline'])})"
    return f"Shift {report['shift']}, {span}{state}"


def sections(report: Json, limit: int) -> list[Section]:
    """What needs the user comes first. No list names more than `limit` cards."""
    listed = {line["card"] for line in report["needs_you"]["first"][:limit]}
    # Skip alerts that would only repeat the listed cards.
    alerts = [
        " · ".join(quote(part, 2 * MAX_QUOTE) for part in alert["message"].rsplit("\n", 1))
        for alert in report["alerts"]
        if not (alert["kind"] in ("tripped", "question") and listed.issuperset(alert["cards"]))
    ]
    since = f"{counted(report['starts_since'], 'start')}, left out here"
    since += " except for spending from the shift's budget; see tilldawn report --last 24h"
    needs_you = [
        *_cards(report["needs_you"], limit),
        *_truncated(alerts, limit),
        *_to_review(report["triage"], limit),
    ]
    found = [
        Section("Needs you", needs_you or ["Nothing."]),
        Section("Done", _cards(report["done"], limit) or ["Nothing."]),
        Section("Not done yet", _cards(report["not_done"], limit)),
        Section("Time", [*_time(report), *_truncated([*map(_gap, report["gaps"])], limit)]),
        Section("Trouble that is over", _truncated([*map(_past_alert, report["past_alerts"])], limit)),
        Section("Runs", list(_runs(report))),
        Section("Failures by cause", [_cause(cause) for cause in report["causes"][:limit]]),
        Section("Spent", [_spent(report)] if any(report[name] for name in _SPENDING) else []),
        *(_leaderboard(board, limit) for board in report["leaderboards"][:limit]),
        Section("Since the shift", [since] if report["starts_since"] else []),
    ]
    return [section for section in found if section.lines]


def as_text(report: Json, limit: int) -> str:
    return "\n\n".join("\n- ".join([part.heading, *part.lines]) for part in sections(report, limit))


def as_markdown(report: Json, limit: int) -> str:
    parts = [f"# {title(report)}"]
    for section in sections(report, limit):
        parts += [f"## {_escaped(section.heading)}", "\n".join(f"- {_escaped(x)}" for x in section.lines)]
    return "\n\n".join(parts) + "\n"


def number(score: float | None) -> str:
    return "unknown" if score is None else f"{score:.10g}"


def _escaped(text: str) -> str:
    # A pull request's address stays a link.
    parts = re.split(r"(https://[\w./-]+)", text)
    return "".join(part if index % 2 else _MARKUP.sub(r"\\\g<0>", part) for index, part in enumerate(parts))


def _seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def _moment(stamp: str) -> str:
    return local_time(_seconds(stamp))


def _truncated(lines: list[str], limit: int, total: int = 0) -> list[str]:
    """Pass `total` if `lines` has already been truncated."""
    left = max(total, len(lines)) - len(lines[:limit])
    return [*lines[:limit], f"And {left:,} more."] if left else lines


def _cards(lines: Json, limit: int) -> list[str]:
    return _truncated([*map(_card, lines["first"])], limit, lines["total"])


def _to_review(groups: Json, limit: int) -> Iterator[str]:
    if ready := groups["ready"]:
        yield f"Ready to merge: {named(ready)} · next: tilldawn merge --ready"
    looks = [
        f"Needs a look: card {each['card']}, {each['title']} · {quote(each['why'])}"
        for each in groups["look"]
    ]
    yield from _truncated(looks, limit)
    if cards := groups["unchecked"]:
        yield f"Unchecked: {named(cards)} · next: tilldawn diff {cards[0]}, then tilldawn merge {cards[0]}"


def _card(line: Json) -> str:
    facts = [f"Card {line['card']} ({line['state']}): {line['title']}"]
    if line["why"]:
        facts.append(quote(line["why"]))
    if line["state"] in _NEXT_STEP:
        facts.append("next: " + _NEXT_STEP[line["state"]].format(card=line["card"]))
    elif line["state"] in ("review", "done") and line["head"]:
        diff = line["diff"]
        size = diff and f"{counted(diff['files'], 'file')}, +{diff['additions']:,} -{diff['deletions']:,}"
        facts.append(f"{line['branch']}, {size or 'diff unknown'}")
    if agents := line["worked_on_by"]:
        facts.append(f"worked on by {', then '.join(agents)}")
    if line["pr_url"]:
        facts.append(f"{line['pr_url']} ({line['pr_state']})")
    if line["summary"] and line["state"] in ("review", "done"):
        facts.append(f"it says: {quote(line['summary'])}")
    return " · ".join(facts)


def _time(report: Json) -> Iterator[str]:
    def spans(*names: str) -> str:
        return ", ".join(f"{format_duration(report[f'{name}_seconds'])} {name}" for name in names)

    undecided = ["undecided"] if report["undecided_seconds"] else []
    yield f"Summed over runs: {spans('productive', 'wasted', *undecided)}"
    yield f"On the clock: {spans('held', 'idle')}"


def _gap(gap: Json) -> str:
    return f"Gap: the server was {gap['why']} from {_moment(gap['since'])} to {_moment(gap['until'])}"


def _past_alert(alert: Json) -> str:
    lasted = format_duration(_seconds(alert["resolved_at"]) - _seconds(alert["raised_at"]))
    # An alert's last line is its next step, which nobody needs any more.
    what = alert["message"].rsplit("\n", 1)[0]
    return f"From {_moment(alert['raised_at'])}, for {lasted}: {quote(what)}"


def _runs(report: Json) -> Iterator[str]:
    yield ", ".join(counted(report[f"{noun}s"], noun) for noun in ("start", "failure", "trip", "reset"))
    if report["outcomes"]:
        yield "Outcomes: " + ", ".join(
            f"{count:,} {outcome}" for outcome, count in report["outcomes"].items()
        )
    for by in report["resets_by"]:
        resets = counted(by["resets"], "reset")
        yield f"{resets} by {by['actor']} ({by['forced']} forced): {named(by['cards'])}"


def _cause(cause: Json) -> str:
    summary = f"{counted(cause['failures'], 'failure')} in {format_duration(cause['seconds'])}"
    return f"{summary}, {named(cause['cards'])}: {quote(cause['error'])}"


def _spent(report: Json) -> str:
    def known(value: float | None, form: str, what: str, missing: int) -> str:
        if value is None:
            return f"{what} unknown"
        return form.format(value) + (f" (unknown for {counted(missing, 'more run')})" if missing else "")

    tokens = known(report["tokens"], "{:,} tokens", "Tokens", report["runs_without_tokens"])
    estimated = f", of which ${report['estimated_usd']:,.2f} is estimated" if report["estimated_usd"] else ""
    return (
        f"{tokens}; {known(report['cost_usd'], '${:,.2f}' + estimated, 'cost', report['runs_without_cost'])}"
    )


def _leaderboard(board: Json, limit: int) -> Section:
    lines = []
    for place, each in enumerate(board["standings"][:limit], 1):
        best = number(each["best"]) + (f" at {each['commit'][:12]}" if each["commit"] else "")
        history = counted(each["scored"], "score") + (f", {each['unknown']} unknown" * bool(each["unknown"]))
        lines.append(
            f"Place {place}, card {each['card']}: {each['title']} · best {best} · "
            f"base {number(each['base'])}, latest {number(each['latest'])} · {history}"
        )
    better = "lower" if board["lower_is_better"] else "higher"
    return Section(f"Scores in {board['project']}: {quote(board['command'], 60)} ({better} is better)", lines)
