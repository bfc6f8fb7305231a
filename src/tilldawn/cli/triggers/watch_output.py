"""Watches and their polls, as the terminal shows them."""

from tilldawn.cli.options import Fields
from tilldawn.cli.output import Cell, console, moment, one_line, print_facts, print_table, say, text
from tilldawn.cli.triggers.common import template_facts
from tilldawn.client import Client
from tilldawn.core.clock import format_duration

_HELD = ("changed_cooldown", "changed_capped", "changed_unconfirmed")
_STYLES = {"changed": "green", "failed": "red", **dict.fromkeys(_HELD, "yellow")}
_DIFF_STYLES = {"+": "green", "-": "red"}
_RECENT_POLLS = 10


def headline(found: Fields) -> str:
    state = "has ended" if found["state"] == "ended" else f"is {found['state']}"
    return f"Watch {found['id']}, {found['name']}, {state}."


def print_watch(found: Fields) -> None:
    say(headline(found))
    print_facts(
        [
            ("url", found["url"]),
            ("project", found["project"]),
            ("every", format_duration(found["every"])),
            ("next poll", moment(found["due_at"])),
            ("select", found["select"]),
            ("links", found["links"] and "compared too"),
            ("ignore", "\n".join(found["ignore"])),
            ("require", found["require"]),
            ("follow-ups", found["follow_up"] and "go to its open card"),
            ("headers", ", ".join(found["header_names"])),
            ("rights", found["limited"] and "those of a limited token"),
            ("cards today", found["cards_today"]),
            *template_facts(found["card"]),
        ]
    )


def print_history(client: Client, path: str) -> None:
    if recent := client.get(f"{path}/polls", order="newest", limit=_RECENT_POLLS)["items"]:
        say()
        print_polls(recent[::-1])
    for latest in client.get(f"{path}/polls", order="newest", limit=1, status="changed")["items"]:
        say(f"\nThe latest change, at {moment(latest['at'])}, went to card {latest['card']}:")
        print_diff(client.get(f"{path}/polls/{latest['id']}")["diff"])


def print_polls(polls: list[Fields]) -> None:
    rows = [(each["id"], moment(each["at"]), _result(each), each["card"], each["detail"]) for each in polls]
    print_table(("POLL", "AT", "RESULT", "CARD", "DETAIL"), rows)


def print_diff(diff: str) -> None:
    for line in diff.splitlines():
        console().print(text((line, _DIFF_STYLES.get(line[:1], ""))), soft_wrap=True)


def watch_row(found: Fields) -> tuple[Cell, ...]:
    last = found["last_poll"]
    about = (found["id"], one_line(found["name"], 60), found["project"], found["state"])
    polled = (moment(last["at"]), _result(last)) if last else ("not yet", "")
    return *about, format_duration(found["every"]), *polled, found["last_card"]


def _result(poll: Fields) -> Cell:
    return ": ".join(filter(None, (poll["status"], poll["reason"]))), _STYLES.get(poll["status"], "")
