"""The requests that add and edit an issue trigger, and the stored records."""

import secrets
from dataclasses import dataclass, field
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StringConstraints
from sqlalchemy import Connection, select

from tilldawn.background.claims import Claimable
from tilldawn.core.clock import MINUTE
from tilldawn.core.errors import NotFound
from tilldawn.core.fields import Model, Period, Shape
from tilldawn.core.principal import Principal
from tilldawn.db import Record
from tilldawn.db.tables.issues import issue_triggers, tracked_issues
from tilldawn.options.models import NewCard, Prompt
from tilldawn.triggers.changes import CardChanges, PartialUpdate
from tilldawn.triggers.trigger import Trigger

IssueLabel = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=50),
    # In a query, a comma separates labels.
    Shape(r"^[^,\x00-\x1f\x7f]+$", "give one label, without a comma"),
    AfterValidator(str.lower),
]
PollPeriod = Annotated[Period, Field(ge=1)]


class IssueCard(NewCard):
    """The options of the cards that issues become. The prompt goes before each issue's text."""

    prompt: Prompt = "Resolve the issue below."


class NewIssueTrigger(Model):
    """A request to make a card of each issue that has a label."""

    label: IssueLabel
    every: PollPeriod = MINUTE
    card: IssueCard


class IssueTriggerEdit(PartialUpdate):
    """A partial update of an issue trigger. Only the given fields change, within `card` too."""

    label: IssueLabel = ""
    every: PollPeriod = MINUTE
    card: CardChanges | None = None


@dataclass(kw_only=True)
class IssueTrigger(Trigger, Claimable):
    """Polls one repository for open issues with one label. While paused, it still follows its cards."""

    table = issue_triggers
    kind, alert_kind, failures_to_alert = "issue", "issue_trigger_failing", 3
    revoked_message = "The token that made or last edited it is revoked. Edit it to take it over."

    address: str
    """`HOST/OWNER/NAME`, in lower case."""
    label: str
    every: float
    polled_at: float | None = None
    """When a poll last read the list of issues."""
    error: str | None = None

    @classmethod
    def find(cls, db: Connection, principal: Principal, trigger_id: int) -> Self:
        try:
            return super().find(db, principal, trigger_id)
        except NotFound as error:
            message = f"There is no issue trigger {trigger_id}. `tilldawn issue ls` lists them."
            raise NotFound(error.code, message) from None

    @property
    def definition(self) -> dict[str, object]:
        """The editable fields, under their names in the API."""
        return {"label": self.label, "every": self.every, "card": self.template}


def new_marker() -> str:
    return secrets.token_hex(8)


@dataclass(kw_only=True)
class TrackedIssue(Record):
    """An issue with a trigger's label. It outlives the trigger, so that adding that again repeats no card."""

    table = tracked_issues

    id: int = 0
    trigger: int
    address: str
    label: str
    number: int
    url: str
    title: str = ""
    seen_at: float | None = None
    """The issue's time of last change when its events were read. None while it is closed or unlabelled."""
    reads: int = 0
    """How often they were read since that change."""
    labelling: int | None = None
    """The id of the last labelling that was decided on. Each makes at most one card."""
    ignored: str | None = None
    """Why the latest labelling made no card."""
    card: int | None = None
    is_followed: bool = False
    """Its card is open, or the comment has yet to say that it is closed."""
    is_resolved: bool = False
    """A pull request of its card was merged, so that closing the issue cancels nothing."""
    marker: str = field(default_factory=new_marker)
    """Hidden in the comment, to find it if the answer to posting it was lost."""
    comment: int | None = None
    comment_text: str | None = None
    commented_at: float | None = None
    """By the forge's clock."""
    posting_at: float | None = None
    """When the comment was last sent without an answer."""
    last_reply: int = 0
    """The id of the last comment that was looked at as an answer to the card's question."""

    @classmethod
    def of(cls, db: Connection, trigger: IssueTrigger, number: int) -> Self | None:
        columns = tracked_issues.c
        query = select(tracked_issues).filter_by(address=trigger.address, label=trigger.label)
        return next(iter(cls.fetch(db, query.where(columns.number == number))), None)

    def under_other_labels(self, db: Connection) -> list[Self]:
        same = select(tracked_issues).filter_by(address=self.address, number=self.number)
        return self.fetch(db, same.where(tracked_issues.c.label != self.label))

    @classmethod
    def current(cls, db: Connection, trigger: IssueTrigger) -> list[Self]:
        """Those that are open and labelled, or whose cards are followed."""
        columns = tracked_issues.c
        is_current = columns.is_followed | columns.seen_at.is_not(None)
        query = select(tracked_issues).where(columns.trigger == trigger.id, is_current)
        return cls.fetch(db, query.order_by(columns.number))
