"""The parts of GitHub's answers that are read."""

from typing import Annotated, Generic, Literal, TypeVar

from pydantic import AfterValidator, AliasPath, AwareDatetime, BaseModel, BeforeValidator, Field, RootModel

T = TypeVar("T")
_ISSUE = ("data", "repository", "issue")
# No database stores a NUL.
Text = Annotated[str, BeforeValidator(lambda text: text or ""), AfterValidator(lambda s: s.replace("\0", ""))]
WebUrl = Annotated[str, Field(pattern=r"^https?://\S+$")]


class ApiObject(BaseModel, defer_build=True):
    """The base of the answers. Fields that are not named are ignored."""


class ApiList(RootModel[list[T]], Generic[T]):
    """A page that is a bare list."""

    def items(self) -> list[T]:
        return self.root


class ApiUser(ApiObject):
    """A person or an app."""

    login: str
    type: str


class ApiPermission(ApiObject):
    """GitHub reports the role maintain as write, and triage as read."""

    permission: str


class ApiLabel(ApiObject):
    """A label."""

    name: Text = ""


class ApiIssue(ApiObject):
    """An issue, or a pull request in a list of issues."""

    number: int
    html_url: WebUrl
    title: Text
    state: str
    labels: list[ApiLabel | str]
    updated_at: AwareDatetime
    pull_request: ApiObject | None = None


class ApiRename(ApiObject):
    """A change of title."""

    before: Text = Field(alias="from")


class ApiEvent(ApiObject):
    """An event of an issue."""

    id: int
    event: str
    actor: ApiUser | None
    created_at: AwareDatetime
    label: ApiLabel | None = None
    rename: ApiRename | None = None


class ApiComment(ApiObject):
    """A comment on an issue, on a pull request, or on a line of its diff."""

    id: int
    user: ApiUser | None
    body: Text = ""
    created_at: AwareDatetime
    updated_at: AwareDatetime
    pull_request_review_id: int | None = None
    path: Text = ""
    line: int | None = None
    original_line: int | None = None


class ApiReview(ApiObject):
    """A review of a pull request."""

    id: int
    user: ApiUser | None
    body: Text
    state: str
    submitted_at: AwareDatetime | None = None


class ApiRepository(ApiObject):
    """A repository."""

    id: int


class ApiBranch(ApiObject):
    """One side of a pull request. A deleted fork has no `repo`."""

    ref: str
    sha: str = Field(pattern=r"^[0-9a-f]{40,64}$")
    repo: ApiRepository | None


class ApiPull(ApiObject):
    """A pull request. Lists leave out `mergeable`."""

    number: int
    node_id: str
    html_url: WebUrl
    state: Literal["open", "closed"]
    draft: bool = False
    merged_at: str | None
    mergeable: bool | None = None
    body: Text
    head: ApiBranch
    base: ApiBranch


class ApiCheckOutput(ApiObject):
    """What a check run says of itself."""

    title: Text
    summary: Text
    text: Text = ""


class ApiApp(ApiObject):
    """The app that made a check run."""

    slug: str = ""


class ApiCheckRun(ApiObject):
    """A check run. That of a GitHub Actions job has the job's id."""

    id: int
    name: Text
    conclusion: str | None
    html_url: Text
    output: ApiCheckOutput
    app: ApiApp | None


class ApiCheckRuns(ApiObject):
    """A page of check runs."""

    check_runs: list[ApiCheckRun]


class ApiStatus(ApiObject):
    """A commit status, which is how many other CI services report."""

    context: Text
    state: str
    description: Text
    target_url: Text


class ApiStatuses(ApiObject):
    """A page of the latest status for each context."""

    statuses: list[ApiStatus]


class ApiRevision(ApiObject):
    """One revision of a body. `diff` holds its whole text."""

    edited_at: AwareDatetime = Field(alias="editedAt")
    deleted_at: str | None = Field(alias="deletedAt")
    diff: Text


class ApiRevisions(ApiObject):
    """A body with its revisions, newest first. A body that was never edited has none."""

    body: Text = Field(validation_alias=AliasPath(*_ISSUE, "body"))
    edited_at: AwareDatetime | None = Field(validation_alias=AliasPath(*_ISSUE, "lastEditedAt"))
    revisions: list[ApiRevision] = Field(validation_alias=AliasPath(*_ISSUE, "userContentEdits", "nodes"))
