"""The part of a pull request's description that tilldawn writes."""

from collections.abc import Iterable

from sqlalchemy import Connection, select

from tilldawn.board.cards import scores
from tilldawn.board.cards.dependencies import parents_of
from tilldawn.board.records import Card
from tilldawn.board.review import evidence, pull_requests
from tilldawn.board.review.evidence import Evidence
from tilldawn.board.review.findings import Flag
from tilldawn.board.review.own_issues import closing_own_issues
from tilldawn.core.text import quote
from tilldawn.core.untrusted import printable
from tilldawn.db.tables.board import runs
from tilldawn.db.tables.issues import tracked_issues
from tilldawn.forge.markdown import code_block, code_span
from tilldawn.protocol.messages import Outcome
from tilldawn.runner.steps.scan_secrets import masked

MAX_PART = 20_000
MAX_FILES = 10
BEGIN, END = "<!-- tilldawn rewrites this part -->", "<!-- end of tilldawn's part -->"
_CHECKS = {"passed": "Its check passed.", "failed": "Its check failed.", "none": "No check has run on it."}
_PROOFS = {True: "Its tests fail on the base's code.", False: "Its tests pass on the base's code too."}


def description(db: Connection, card: Card, secrets: list[str]) -> str:
    found = evidence.of(db, card, commit=card.head)
    facts = [*_evidence(found, secrets)]
    if card.options.reviewer and not (found and found.review):
        facts.append("Its reviewer has given no verdict.")
    if best := scores.best(card, scores.history(db, card)):
        facts.append(f"Its best score is {best.value}{'' if best.run else ', at the base'}.")
    parents = parents_of(db, card)
    urls = {parent: request.url for parent, request in pull_requests.of_cards(db, parents).items()}
    facts += [f"It builds on {urls.get(each.id) or f'card {each.id}'}." for each in parents]
    origin = f"Opened by tilldawn for card {card.id}."
    if number := db.scalar(select(tracked_issues.c.number).filter_by(card=card.id)):
        origin = f"Closes #{number}. {origin}"
    listed = masked("\n".join(f"- {fact}" for fact in facts), secrets)
    said = masked(_summaries(db, card), secrets)[:MAX_PART]
    # The agent's words come last, so that they cannot hide the evidence in an open HTML comment or fence.
    parts = (origin, listed[:MAX_PART], "---", code_block(said) if card.is_from_stranger else said)
    # Also in a code block, which means nothing once a squash has made this a commit's message.
    text = closing_own_issues(db, card, printable("\n\n".join(parts).replace("\r\n", "\n")))
    return f"{BEGIN}\n{text.replace('<!--', '&lt;!--')}\n{END}"


def updated(current: str, part: str) -> str:
    """Keeps what people have written around the part. If they have removed it, it stays away."""
    before, _, rest = current.partition(BEGIN)
    _, end, after = rest.partition(END)
    return before + part + after if end else current


def _summaries(db: Connection, card: Card) -> str:
    """Those of all hand-ins, since the last may tell only of a small fix."""
    query = select(runs.c.declared).filter_by(card=card.id, outcome=Outcome.FINISHED).order_by(runs.c.id)
    return "\n\n".join(filter(None, dict.fromkeys([*db.scalars(query), card.summary]))) or card.title


def _evidence(found: Evidence | None, secrets: list[str]) -> Iterable[str]:
    if found is None:
        return
    yield _CHECKS[found.check]
    if found.proved is not None:
        yield _PROOFS[found.proved]
    if found.check_files:
        yield f"It changes files that define the check: {_files(found.check_files)}."
    if review := found.review:
        verdict = "approves" if review.approve else "objects"
        yield f"The reviewer, {review.agent}, {verdict}: {code_span(quote(masked(review.summary, secrets)))}"
    for flag in found.flags:
        yield f"**Flag `{flag.kind}`**{', accepted' if found.accepted else ''}{_details(flag)}"


def _details(flag: Flag) -> str:
    """Anyone may read this, so it has no output of a check, and does not say where a secret is."""
    if flag.kind == "secret":
        return "."
    return f": {flag.detail.splitlines()[0]}" + f" See {_files(flag.files)}." * bool(flag.files)


def _files(names: list[str]) -> str:
    return ", ".join(map(code_span, names[:MAX_FILES])) + " and more" * (len(names) > MAX_FILES)
