"""What all triggers share: a card template, an owner, pausing, and an alert when they keep failing."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from typing import Any, ClassVar, Self

from sqlalchemy import ColumnElement, Connection, Executable, Select, Table, bindparam, func, select

from tilldawn.board.cards import dependencies, editing
from tilldawn.board.cards.validation import CardValidator, ValidatedCard
from tilldawn.board.records import Card
from tilldawn.core.errors import Conflict, NotFound, UserError
from tilldawn.core.fields import Model
from tilldawn.core.principal import Principal
from tilldawn.db import Record
from tilldawn.db.tables.access import tokens
from tilldawn.journal import Tx
from tilldawn.journal.alerts import Alert, raise_alert, resolve_alert
from tilldawn.options.models import NewCard

EDIT_TO_TAKE_OVER = "The token that made or last edited it is revoked. Edit it to take it over, or remove it."
_TOKEN_DIGEST = select(tokens.c.digest).where(tokens.c.name == bindparam("name"))


class TriggerState(StrEnum):
    """Only an active trigger creates cards. An ended one is kept for its history."""

    ACTIVE = "active"
    PAUSED = "paused"
    ENDED = "ended"


@dataclass(kw_only=True)
class Trigger(Record):
    """Base of the records that create cards automatically. Its table has the `trigger_columns`.

    Methods that emit an event also save the record. After the others, the caller saves it.
    """

    kind: ClassVar[str]
    """Such as "watch". Names it in events, error codes, commands and `Card.origin`."""
    alert_kind: ClassVar[str]
    failures_to_alert: ClassVar[int] = 1
    revoked_message: ClassVar[str] = (
        "The token {created_by!r} that added it is revoked. Remove it, and add it again."
    )

    id: int = 0
    name: str
    project: str | None = None
    state: str = TriggerState.ACTIVE
    template: dict[str, Any] | None = None
    """Only the card fields that were given, so each card gets the project's current defaults."""
    created_at: float = 0
    created_by: str = ""
    projects: list[str] | None = None
    """The projects that it may use, if a limited token set it up. None: it has no limits."""
    token_digest: str | None = None
    """Identifies the owner's named token. A name would not do: it can be reused after revocation."""
    failures: int = 0
    """Consecutive failures."""
    last_card: int | None = None
    _warnings: list[str] = field(default_factory=list, init=False, compare=False)

    @classmethod
    def find(cls, db: Connection, principal: Principal, trigger_id: int) -> Self:
        found = cls.get(db, trigger_id)
        if found is None or not principal.sees(found.project):
            hint = f"`tilldawn {cls.kind} ls` lists them."
            raise NotFound(f"unknown_{cls.kind}", f"There is no {cls.kind} {trigger_id}. {hint}")
        return found

    @classmethod
    def visible(cls, principal: Principal, after: int, *where: ColumnElement[bool]) -> Select[Any]:
        """The query for the triggers that `principal` may see, in order of id."""
        table = cls.table
        return (
            select(table)
            .where(table.c.id > after, principal.filter(table.c.project), *where)
            .order_by(table.c.id)
        )

    @property
    def principal(self) -> Principal:
        """The owner's rights, under the trigger's own name."""
        projects = None if self.projects is None else frozenset(self.projects)
        return Principal(f"{self.kind} {self.name}", projects)

    @property
    def limited(self) -> bool:
        """Whether a limited token made or edited it. Its cards then have only such a token's rights."""
        return self.projects is not None

    def rights_for_edit(self, editor: Principal) -> Principal:
        """An edit is checked against the trigger's own limits, even if the owner makes it."""
        return self.principal if editor.is_owner else editor

    def with_warnings(self, warnings: list[str]) -> Self:
        """Those about its card template. They are not stored, so only whoever adds it sees them."""
        self._warnings = warnings
        return self

    def fields_of(self, view: type[Model]) -> dict[str, Any]:
        """The values that the API shows as they are."""
        values = vars(self) | {"warnings": self._warnings, "limited": self.limited}
        return {name: value for name, value in values.items() if name in view.model_fields}

    @classmethod
    def count(cls, db: Connection) -> int:
        return db.execute(select(func.count()).select_from(cls.table)).scalar_one()

    def add(self, tx: Tx, **event_data: object) -> None:
        self.take_ownership(tx)
        self.created_at, self.created_by = tx.now, tx.principal.actor
        self.save_and_emit(tx, "added", **event_data)

    def take_ownership(self, tx: Tx) -> None:
        """Makes the caller's token the owner. Limits that the trigger already has are never lifted."""
        self.token_digest = tx.db.scalar(_TOKEN_DIGEST, {"name": tx.principal.actor})
        if self.projects is None and tx.principal.projects is not None:
            self.projects = sorted(tx.principal.projects)
        dependencies.require_known(tx.acting_as(self.principal), (self.template or {}).get("after", []))

    def require_valid_token(self, db: Connection) -> None:
        digest = self.token_digest
        if digest and not db.scalar(select(tokens.c.id).where(tokens.c.digest == digest)):
            raise Conflict("creator_revoked", self.revoked_message.format(created_by=self.created_by))

    def name_is_taken(self, db: Connection) -> bool:
        query = _same_name(self.table, self.project is not None)
        return db.scalar(query, {"id": self.id, "name": self.name, "project": self.project}) is not None

    def require_free_name(self, db: Connection) -> None:
        if self.name_is_taken(db):
            raise Conflict("name_taken", f"Another {self.kind} is named {self.name!r}. Choose another name.")

    async def validate_card(self, validator: CardValidator) -> ValidatedCard:
        """Builds the next card from the template, with the owner's rights."""
        [validated] = await validator.prepare(self.principal, [NewCard.model_validate(self.template)])
        return validated

    def explain(self, error: Exception) -> str:
        """Why its card cannot be made, with the command that corrects a moved repository."""
        if isinstance(error, UserError) and error.code == "not_a_repository":
            return f"{error} If it has moved, run `tilldawn {self.kind} edit {self.id} --repo PATH`."
        return str(error)

    def create_card(self, tx: Tx, validated: ValidatedCard) -> Card:
        self.require_valid_token(tx.db)
        validated.card.origin = f"{self.kind}:{self.id}"
        card = editing.add(tx.acting_as(self.principal), validated)
        self.last_card = card.id
        return card

    def pause(self, tx: Tx) -> None:
        self.state = TriggerState.PAUSED
        self.clear_failures(tx)
        self.save_and_emit(tx, "paused")

    def resume(self, tx: Tx) -> None:
        self.state = TriggerState.ACTIVE
        self.save_and_emit(tx, "resumed")

    def count_failure(self, tx: Tx, alert_message: str) -> None:
        self.failures += 1
        if self.failures >= self.failures_to_alert:
            raise_alert(tx, Alert(self.alert_kind, str(self.id), alert_message, self.project))

    def clear_failures(self, tx: Tx) -> None:
        if self.failures >= self.failures_to_alert:
            resolve_alert(tx, self.alert_kind, str(self.id))
        self.failures = 0

    def save_and_emit(self, tx: Tx, action: str, **data: object) -> None:
        self.save(tx.db)
        tx.emit(f"{self.kind}.{action}", self.project, **{self.kind: self.id}, name=self.name, **data)


@cache
def _same_name(table: Table, has_project: bool) -> Executable:
    return select(table.c.id).where(
        table.c.project == (bindparam("project") if has_project else None),
        table.c.name == bindparam("name"),
        table.c.id != bindparam("id"),
        # A literal, because a partial index cannot be used with a bound value.
        table.c.state != bindparam("ended", TriggerState.ENDED.value, literal_execute=True),
    )
