"""What is known about the work that a card offers, and the flags that need a person's consent."""

from typing import Literal

from sqlalchemy import Connection

from tilldawn.board.records import Card
from tilldawn.core.errors import Conflict
from tilldawn.core.fields import Model
from tilldawn.journal import Tx
from tilldawn.protocol.messages import Ended, Outcome
from tilldawn.runner.steps.commit import CommitResult
from tilldawn.runner.steps.scan_secrets import SecretsResult


class Flag(Model):
    """Something in a card's work that a person has to accept before it is merged or pushed."""

    kind: Literal["secret"]
    detail: str
    files: list[str]
    fingerprint: str
    """Changes with what was found, so that accepting one finding accepts no later one."""


class Evidence(Model):
    """What the check and the scans say of one commit."""

    commit: str
    check: Literal["passed", "failed", "none"]
    flags: list[Flag]
    accepted: bool
    """A person has accepted these flags."""


def of(db: Connection, card: Card) -> Evidence | None:
    if not (card.head and card.has_work):
        return None
    check = {True: "passed", False: "failed", None: "none"}[
        card.passes_check(db) if card.options.check else None
    ]
    facts = {"commit": card.head, "check": check, "flags": card.flags, "accepted": card.flags_accepted}
    return Evidence.model_validate(facts)


def record(tx: Tx, card: Card, report: Ended) -> None:
    """The caller saves the card."""
    scan, commit = report.last(SecretsResult), report.last(CommitResult)
    if scan.commit and scan.commit == commit.head:
        detail = f"The branch adds text that looks secret: {', '.join(scan.kinds_found)}."
        found = [Flag(kind="secret", detail=detail, files=scan.files, fingerprint=scan.fingerprint)]
        flags = [flag.model_dump() for flag in found if flag.files]
    elif report.outcome is Outcome.FINISHED:
        flags = []  # the branch adds nothing
    elif card.confined and commit.head and commit.has_work:
        detail = "Its run ended before its last commit was scanned for secrets."
        flags = [Flag(kind="secret", detail=detail, files=[], fingerprint=commit.head[:12]).model_dump()]
    else:
        return
    if flags != card.flags:
        card.flags, card.flags_accepted = flags, False
        tx.emit("card.flagged", card.project, card.id, flags=flags)


def objection(card: Card) -> str | None:
    """Why the card may not be merged or pushed yet."""
    if not card.flags or card.flags_accepted:
        return None
    files = [name for flag in card.flags for name in flag["files"]]
    return " ".join(flag["detail"] for flag in card.flags) + f" See {', '.join(files[:5])}." * bool(files)


def accept(tx: Tx, card: Card) -> None:
    """The caller saves the card."""
    tx.principal.require_owner("accept a card's flags")
    if objection(card):
        card.flags_accepted = True
        tx.emit("card.accepted", card.project, card.id, flags=card.flags)


def require_accepted(card: Card) -> None:
    if why := objection(card):
        raise Conflict("flagged", f"Card {card.id} is flagged. {why} To merge it all the same, use --accept.")
