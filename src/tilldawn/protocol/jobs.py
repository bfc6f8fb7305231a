"""A job: a workspace, a sandbox and a list of steps. It is all that a runner knows how to do."""

from enum import StrEnum
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, SerializeAsAny, field_serializer

from tilldawn.core.fields import Model
from tilldawn.options.models import RunOptions

VERSION = 3
"""Of jobs and messages, on the wire and on disk. A new card option or step needs no new version."""
MAX_TEXT = 20_000

Text = Annotated[str, AfterValidator(lambda text: text[:MAX_TEXT].replace("\0", "\ufffd"))]
"""For what a runner reports: cut to a size and form that the database can store."""


class JobKind(StrEnum):
    """What a job is for. It makes no difference to the runner."""

    RUN = "run"
    MERGE_CHECK = "merge_check"
    DRY_RUN = "dry_run"
    ATTACH = "attach"
    TRY = "try"


class _Tagged(Model):
    """A family of models that its members' `kind` tells apart."""

    kinds: ClassVar[dict[str, Any]]
    kind: str

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if isinstance(kind := cls.model_fields["kind"].default, str):
            cls.kinds[kind] = cls

    @classmethod
    def member(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        if (model := cls.kinds.get(str(given.get("kind")))) is None:
            raise ValueError("unknown kind")
        return model.model_validate(given)


class StepSpec(_Tagged):
    """The arguments of one step. Each kind is defined in `runner/steps/`."""

    kinds: ClassVar[dict[str, Any]] = {}


class StepResult(_Tagged):
    """What one step found. Its defaults stand for a step that did not run."""

    kinds: ClassVar[dict[str, Any]] = {}


AnyStep = Annotated[SerializeAsAny[StepSpec], BeforeValidator(StepSpec.member)]
AnyResult = Annotated[SerializeAsAny[StepResult], BeforeValidator(StepResult.member)]


class Inputs(Model):
    """What a card's branch may hold that is not the card's own work."""

    branches: list[str] = []
    """Its base, wherever that stands now."""
    commits: list[str] = []
    rebased: str | None = None
    """The commit that last carried its change over to a newer base."""
    earlier: list[str] = []
    """The inputs of the commits that do not hold `rebased`."""


class ParentWork(Model):
    """A commit of a card that another one builds on."""

    card: int
    commit: str
    ref: str | None = None
    """Takes the commit's place if it exists, since a person may have added to the branch."""


class CommitHook(Model):
    """A `commit-msg` hook."""

    folder: str | None = None
    """Where it lies in a checkout. None if it lies outside."""
    files: dict[str, str] = {}
    """The hook and its neighbours, unless they are committed."""


class CommitLimits(Model):
    """What is too large to commit."""

    file_bytes: int = 50_000_000
    new_files: int = 5000


class Source(Model):
    """Where a worktree comes from."""

    repo: str
    base_commit: str
    branch: str
    fetch: str | None = None
    """A remote's branch. If `branch` is new, it is cut from this as it is then, not from `base_commit`."""
    head: str | None = None
    """Where `branch` is restored if it has been deleted."""
    merges: list[str] = []
    """Commits that the branch must hold before the agent starts. So must it those of its `parents`."""
    conflicts: list[str] = []
    """The files in which `merges` bring conflict markers."""
    replaces: str | None = None
    """A ref at what this runner last handed in. The first of `merges` may be a rewrite of it."""
    parents: list[ParentWork] = []
    inputs: Inputs = Inputs()

    @property
    def to_merge(self) -> list[str]:
        return [*self.merges, *(parent.commit for parent in self.parents)]


class WorkspaceSpec(Model):
    """The folder in which a job works."""

    folder: str
    source: Source | None = None
    """None for a scratch folder."""
    has_work: bool = False
    is_disposable: bool = False
    """Nothing is handed in, and unless it `is_warm`, it is removed with its branch when the job ends."""
    is_warm: bool = False
    limits: CommitLimits = CommitLimits()


class SandboxSpec(Model):
    """Whether a job is sandboxed. Its grants are among its options."""

    is_wanted: bool
    may_be_off: bool = True
    """Whether a remote runner's own `sandbox = false` may apply."""
    hosts: list[str] = []
    """Those that the project's setups have used."""
    only_granted_hosts: bool = False
    """For a card that a stranger's text started."""
    commands: list[str] = []
    """These are sandboxed even if the rest of the job is not."""


class Job(Model):
    """Tells a runner to carry out these steps."""

    kind: Literal["job"] = "job"
    version: int = VERSION
    purpose: JobKind = JobKind.RUN
    run: int
    """The job's number, by which messages and logs name it."""
    card: int
    project: str
    log: str
    workspace: WorkspaceSpec
    sandbox: SandboxSpec
    options: RunOptions
    steps: list[AnyStep]

    @field_serializer("options")
    def _only_options_in_use(self, options: RunOptions) -> dict[str, object]:
        """So a runner that lacks an option can still take the cards that do not use it."""
        return options.model_dump(exclude_defaults=True)
