"""The stored documents that polls compare with."""

from collections.abc import Mapping
from dataclasses import asdict

from sqlalchemy import Connection, bindparam, select

from tilldawn.db.tables.watches import baselines, polls
from tilldawn.triggers.watches.parsing.content import Selector, StoredBaseline
from tilldawn.triggers.watches.records import NOT_ACCEPTED, PollStatus, Watch

_BASELINE = select(baselines.c.document, baselines.c.selector).where(baselines.c.watch == bindparam("watch"))


def load(db: Connection, watch: Watch) -> StoredBaseline | None:
    if (row := db.execute(_BASELINE, {"watch": watch.id}).first()) is None:
        return None
    selector = row.selector and Selector(**row.selector | {"ignore": tuple(row.selector["ignore"])})
    return StoredBaseline(row.document, selector)


def store(db: Connection, documents: Mapping[int, bytes]) -> None:
    db.execute(baselines.delete().where(baselines.c.watch.in_(documents)))
    db.execute(baselines.insert(), [{"watch": key, "document": each} for key, each in documents.items()])


def delete(db: Connection, watch: Watch) -> None:
    db.execute(baselines.delete().where(baselines.c.watch == watch.id))
    _forget_body(watch)


def has_held_change(db: Connection, watch: Watch) -> bool:
    """Whether a poll has found a change that is not yet reported. A failed poll since then alters nothing."""
    answered = select(polls.c.status).where(polls.c.watch == watch.id, polls.c.status != PollStatus.FAILED)
    return db.scalar(answered.order_by(polls.c.id.desc()).limit(1)) in NOT_ACCEPTED


def keep_across_edit(db: Connection, watch: Watch, read_with: Selector) -> None:
    """Notes how the baseline was read, so that the next poll can still tell what has changed since."""
    not_noted = (baselines.c.watch == watch.id, baselines.c.selector.is_(None))
    db.execute(baselines.update().where(*not_noted).values(selector=asdict(read_with)))
    _forget_body(watch)


def _forget_body(watch: Watch) -> None:
    watch.digest = watch.validated_url = watch.etag = watch.last_modified = None
