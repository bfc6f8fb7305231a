"""Every card option, declared once. API fields, flags, project defaults and rights follow from this.

The command line imports it, so it uses only the standard library.
"""

from dataclasses import dataclass
from typing import Any, Literal

from tilldawn.core.clock import HOUR, MINUTE

Kind = Literal[
    "flag",
    "name",
    "word",
    "command",
    "duration",
    "path",
    "absolute path",
    "relative path",
    "priority",
    "card",
    "host",
    "variable",
    "choice",
    "author",
]
WHAT, WHERE, WHEN, REVIEW = "What is run", "Where", "When", "Review and merge"
GROUPS = *_, NIGHT, GRANTS = WHAT, WHERE, WHEN, REVIEW, "Shifts and scores", "Grants"


@dataclass(frozen=True)
class Option:
    """What there is to know about one option."""

    kind: Kind
    group: str
    help: str
    default: object = None
    flag: str | None = None
    """If not the option's name."""
    label: str | None = None
    """On the page, if not the option's name."""
    metavar: str | None = None
    max_items: int = 0
    """Set for a list."""
    choices: tuple[str, ...] = ()
    is_inherited: bool = True
    """A card that an agent adds takes it from the agent's own card."""
    is_editable: bool = True
    needs_repository: bool = False
    starts_new_session: bool = False
    """Editing it outdates what the agent has been told."""
    is_shared: bool = False
    """A repository's `tilldawn.toml` may set it."""

    @property
    def is_grant(self) -> bool:
        """Only the owner may give it."""
        return self.group == GRANTS


def option(kind: Kind, group: str, text: str, **facts: Any) -> Any:
    return Option(kind, group, text, **facts)


class RunFields:
    """How a card is run. These are stored with the card and sent to its runner."""

    agent: str | None = option(
        "name", WHAT, "The agent; by default the first that is installed.", starts_new_session=True
    )
    run: str | None = option(
        "command", WHAT, "A plain command in place of an agent.", starts_new_session=True
    )
    model: str | None = option("word", WHAT, "The agent's model.", metavar="MODEL")
    fallback: list[str] = option(
        "name", WHAT, "An agent that takes over while the card's own is held.", metavar="AGENT", max_items=10
    )
    skills: list[str] = option(
        "word",
        WHAT,
        "A skill to use; looked for before the start.",
        flag="--skill",
        max_items=50,
        starts_new_session=True,
    )
    setup: str | None = option(
        "command", WHAT, "Runs first, and again when a manifest changes.", is_shared=True
    )
    untrusted_setup: bool = option(
        "flag",
        WHAT,
        "The setup reaches only what the agent may. On if a limited token chooses the setup or the base.",
    )
    check: str | None = option(
        "command", WHAT, "Must pass for the card to be finished.", starts_new_session=True, is_shared=True
    )
    timeout: float = option(
        "duration",
        WHAT,
        "The longest that a run may take; 4h by default.",
        default=4 * HOUR,
        label="Time limit",
    )
    stall: float = option(
        "duration", WHAT, "The longest without progress; 30m by default.", default=30 * MINUTE
    )
    dir: str | None = option(
        "relative path",
        WHERE,
        "The subfolder in which the agent and the card's own commands start; by default, the current one.",
        label="Subfolder",
        needs_repository=True,
        starts_new_session=True,
    )
    on: list[str] = option(
        "name",
        WHERE,
        "Only on a runner with this name or label.",
        metavar="LABEL",
        label="Runner labels",
        max_items=50,
    )
    tests: list[str] = option(
        "relative path",
        REVIEW,
        "More files that define the check, besides the usual tests and configuration.",
        is_shared=True,
        metavar="GLOB",
        max_items=100,
        needs_repository=True,
    )
    trust_tests: bool = option(
        "flag", REVIEW, "Do not run the check again when the work changes its tests.", needs_repository=True
    )
    reviewer: str | None = option(
        "name",
        REVIEW,
        "An agent that reviews the work before you do.",
        metavar="AGENT",
        needs_repository=True,
    )
    merge_style: str = option(
        "choice",
        REVIEW,
        "squash lands one commit; merge puts that commit under a merge commit.",
        default="squash",
        choices=("squash", "merge"),
        metavar="squash|merge",
        is_shared=True,
    )
    keep_going: bool = option("flag", NIGHT, "Revive it until the shift ends.", is_inherited=False)
    shift_only: bool = option("flag", NIGHT, "Do not start outside a shift.")
    score: str | None = option(
        "command",
        NIGHT,
        "Prints a number as its last line; higher is better.",
        is_shared=True,
        is_inherited=False,
        starts_new_session=True,
    )
    lower_is_better: bool = option("flag", NIGHT, "A lower score is better.", is_inherited=False)
    lock: str | None = option("name", NIGHT, "One check or score with this lock at a time on a runner.")
    protect: list[str] = option(
        "relative path",
        REVIEW,
        "Work that changes this path, or a match of this glob, does not pass.",
        is_shared=True,
        max_items=100,
        needs_repository=True,
        starts_new_session=True,
    )
    network: bool = option("flag", GRANTS, "Let agent, check and score use the network.")
    hosts: list[str] = option(
        "host",
        GRANTS,
        "Let them reach this host, or one local port such as localhost:5432.",
        flag="--allow-host",
        metavar="NAME[:PORT]",
        label="Allowed hosts",
        max_items=100,
    )
    readable: list[str] = option("absolute path", GRANTS, "Let them read this path.", max_items=50)
    env: list[str] = option("variable", GRANTS, "Give them this variable.", label="Variables", max_items=50)
    setup_readable: list[str] = option(
        "absolute path", GRANTS, "Let only a setup on your own base commit read this path.", max_items=50
    )
    setup_env: list[str] = option(
        "variable", GRANTS, "Give only such a setup this variable.", label="Setup variables", max_items=50
    )
    writable: list[str] = option("absolute path", GRANTS, "Let them write there.", max_items=50)
    devices: list[str] = option(
        "absolute path", GRANTS, "Let them use this device, such as a GPU.", flag="--device", max_items=50
    )
    included_files: bool = option(
        "flag", GRANTS, "Copy in the files of .worktreeinclude even if text from outside started the card."
    )
    pr: bool = option(
        "flag",
        GRANTS,
        "Push the branch and open a draft pull request.",
        label="Pull request",
        is_inherited=False,
        needs_repository=True,
    )
    auto_merge: bool = option(
        "flag",
        GRANTS,
        "Merge it without asking, if it is ready to merge.",
        is_inherited=False,
        needs_repository=True,
    )


class StartFields:
    """Where and when a card starts. A project can give defaults for these too."""

    base: str | None = option(
        "name",
        WHERE,
        "What to branch from; by default, what is checked out.",
        metavar="REF",
        needs_repository=True,
    )
    priority: int = option("priority", WHEN, "Higher starts first; 0 by default.", default=0)
    draft: bool = option("flag", WHEN, "Do not start until resumed.", is_editable=False)


class OwnFields:
    """What belongs to one card alone."""

    title: str | None = option("name", WHAT, "By default, the prompt's first line.", metavar="TEXT")
    repo: str | None = option("path", WHERE, "By default, the current folder's repository.")
    author: str | None = option(
        "author",
        REVIEW,
        "The author of its commit; by default, your git identity.",
        metavar="'NAME <EMAIL>'",
        is_editable=False,
    )
    project: str | None = option("name", WHERE, "By default, the repository's name.", is_editable=False)
    after: list[int] = option(
        "card", WHEN, "Wait for that card, and build on its branch.", label="After cards", max_items=1000
    )
    key: str | None = option(
        "name",
        WHEN,
        "Adding again with the same key returns the first card.",
        metavar="KEY",
        is_editable=False,
    )


def declared(*classes: type) -> dict[str, Option]:
    return {name: each for cls in classes for name, each in vars(cls).items() if isinstance(each, Option)}


RUN_OPTIONS = declared(RunFields)
OPTIONS = declared(RunFields, StartFields, OwnFields)
PROJECT_FILE = "tilldawn.toml"
SHARED_OPTIONS = [name for name, each in OPTIONS.items() if each.is_shared]
