"""What tilldawn needs from the host of a repository."""

from dataclasses import dataclass
from typing import Literal, Protocol

PrState = Literal["draft", "open", "merged", "closed"]
OPEN_STATES = ("draft", "open")
CiState = Literal["pending", "passed", "failed"]


class ForgeError(Exception):
    """A request failed. The message says why."""


class Missing(ForgeError):
    """The thing is deleted, or the login may not see it."""


class RateLimited(ForgeError):
    """No request may be sent before `until`."""

    def __init__(self, message: str, until: float) -> None:
        super().__init__(message)
        self.until = until


@dataclass(frozen=True)
class Issue:
    """An issue as it is now, without its body."""

    number: int
    url: str
    title: str
    is_open: bool
    labels: frozenset[str]
    """In lower case."""
    updated_at: float


@dataclass(frozen=True)
class Labelling:
    """The event in which an issue got a label."""

    id: int
    at: float
    by: str | None
    """None for an app or a deleted account."""
    title: str
    """The issue's title at that time."""


@dataclass(frozen=True)
class ForgeComment:
    """A comment on an issue or a pull request, or the text of a review."""

    id: int
    kind: Literal["comment", "review", "line"]
    """Ids are unique only within a kind."""
    by: str | None
    text: str
    at: float
    """When it was written."""
    place: str | None = None
    """The file and line that it is about."""
    edited_at: float | None = None
    """When it got its present text. None for a review."""


@dataclass(frozen=True)
class ForgeState:
    """A pull request as the forge reports it."""

    number: int
    url: str
    state: PrState
    head: str
    base: str
    """The name of the branch that it would be merged into."""
    description: str
    has_conflicts: bool
    """False also while the forge has yet to work that out."""
    reference: str
    """The forge's own name for it."""

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES


@dataclass(frozen=True)
class CiCheck:
    """One result that CI reports for a commit."""

    name: str
    state: CiState
    summary: str
    url: str | None
    job: int | None = None
    """Set if the forge itself has its log."""


class Forge(Protocol):
    """One hosted repository. Lists are complete and oldest first, and any call may raise `ForgeError`."""

    @property
    def address(self) -> str:
        """`HOST/OWNER/NAME`."""

    async def can_write(self, login: str | None) -> bool:
        """Whether this person may push to the repository."""

    async def open_issues(self, label: str) -> list[Issue]: ...

    async def issue(self, number: int) -> Issue | None:
        """None if it was deleted or moved to another repository."""

    async def last_labelling(self, issue: Issue, label: str) -> Labelling | None: ...

    async def body_at(self, number: int, at: float) -> str | None:
        """An issue's body as it was at that time. None if that revision is gone."""

    async def comments(self, number: int) -> list[ForgeComment]:
        """Those of an issue."""

    async def add_comment(self, number: int, text: str) -> tuple[int, float]:
        """Returns its id, and the time by the forge's clock."""

    async def edit_comment(self, comment: int, text: str) -> float:
        """Returns the time by the forge's clock."""

    async def newest_pull_request(self, branch: str) -> ForgeState | None:
        """The branch's open pull request, or else its last. A fork's does not count."""

    async def pull_request(self, number: int) -> ForgeState: ...

    async def open_draft(self, branch: str, base: str, title: str, description: str) -> ForgeState: ...

    async def describe(self, request: ForgeState, description: str) -> None: ...

    async def set_draft(self, request: ForgeState, is_draft: bool) -> None: ...

    async def review_comments(self, request: ForgeState) -> list[ForgeComment]:
        """Without the text of approvals, and without reviews that are unsent or dismissed."""

    async def checks(self, commit: str) -> list[CiCheck]: ...

    async def log_tail(self, check: CiCheck) -> str:
        """The log up to its last error, as plain text. Its beginning may be missing."""
