"""A checkout's state at a stated time."""

from typing import Self

from tilldawn.core.fields import Model, Time


class Upstream(Model):
    """How a branch compares with the remote branch that it tracks."""

    ref: str
    ahead: int | None
    behind: int | None
    gone: bool
    """The branch was deleted at the remote. That does not say that its work was merged."""


class Snapshot(Model):
    """A checkout's branch, distance from its base and changes at one time."""

    at: Time
    remote: str | None
    """Host and path, as in `example.org/acme/shop`."""
    branch: str | None
    head: str | None
    detached: bool | None
    unborn: bool | None
    linked: bool | None
    operation: str | None
    base: str | None
    ahead: int | None
    behind: int | None
    upstream: Upstream | None
    dirty: bool | None
    files: int | None
    additions: int | None
    deletions: int | None
    unknown: list[str]
    """The fields that are null because they could not be worked out."""
    error: str | None = None
    """Why they could not."""
    fetch_error: str | None = None

    @classmethod
    def of(cls, at: float, known: dict[str, object], error: str | None) -> Self:
        """Whatever is not in `known` is unknown."""
        unknown = [name for name in FACTS if name not in known]
        return cls.model_validate(
            dict.fromkeys(unknown) | known | {"at": at, "unknown": unknown, "error": error}
        )

    def differs_from(self, other: "Snapshot | None") -> bool:
        return other is None or vars(self) | {"at": other.at} != vars(other)


FACTS = [name for name in Snapshot.model_fields if name not in ("at", "unknown", "error", "fetch_error")]
