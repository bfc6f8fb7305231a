"""Adding, editing, pausing and ending watches."""

import secrets
from typing import Any

from sqlalchemy import bindparam, or_, select

from tilldawn.board.cards import dependencies
from tilldawn.core.errors import Conflict, Invalid
from tilldawn.db.tables.watches import baselines, watches
from tilldawn.journal import Tx
from tilldawn.journal.alerts import resolve_alert
from tilldawn.triggers.ownership import sponsor
from tilldawn.triggers.watches.options import NewWatch, WatchEdit
from tilldawn.triggers.watches.records import FAILING, Watch, WatchState

_WHAT_IS_COMPARED = {"url", "select", "links", "ignore"}
_EDITABLE = NewWatch.model_fields.keys() - {"project"}
_NAMESAKE = select(watches.c.id).where(
    watches.c.project == bindparam("project"),
    watches.c.name == bindparam("name"),
    # Written out, as only then can the partial index be used.
    watches.c.state != bindparam("ended", WatchState.ENDED.value, literal_execute=True),
)


def drafted(asked: NewWatch, project: str, host: str, *, limited: bool) -> Watch:
    fields = asked.model_dump(exclude={"name", "project", "card"})
    card = asked.card.model_dump(exclude_unset=True) | {"project": project}
    return Watch(**fields, name=asked.name or "", project=project, host=host, limited=limited, card=card)


def add(tx: Tx, watch: Watch) -> Watch:
    _adopt(tx, watch)
    watch.created_at, watch.created_by, watch.due_at = tx.now, tx.principal.actor, tx.now
    watch.save(tx.db)
    tx.emit("watch.added", watch.project, watch=watch.id, name=watch.name)
    return watch


def edited(watch: Watch, edit: WatchEdit) -> NewWatch:
    """The watch as if it had been asked for with the changes."""
    card = edit.card.changes if edit.card else {}
    if card.get("agent") or card.get("run"):
        card = {"agent": None, "run": None} | card
    fields = _patched(_definition(watch), edit.changes | {"new_baseline": None})
    return NewWatch.from_input(fields | {"project": watch.project, "card": _patched(watch.card, card)})


def edit(tx: Tx, seen: Watch, draft: Watch, asked: WatchEdit) -> Watch:
    """`draft` is what became of the watch as it was `seen`, and has passed the checks of a new one."""
    watch = _not_ended(tx, seen.id)
    before, after = _definition(watch), _definition(draft)
    if before != _definition(seen):
        raise Conflict("edited_meanwhile", f"Watch {watch.id} was edited meanwhile. Try again.")
    if "headers" not in asked.changes:
        _require_headers_stay_home(tx, watch, draft)
    changed = {name for name in _EDITABLE if before[name] != after[name]}
    if asked.new_baseline:
        changed.add("baseline")
    if not changed:
        return watch

    # Never the other way: its URL or its command may be a limited token's.
    limited = watch.limited or draft.limited
    if "card" in changed or limited != watch.limited:
        watch.last_card = None  # it was made on terms that no longer hold
    vars(watch).update(after, host=draft.host, limited=limited)
    _adopt(tx, watch)
    if "every" in changed and watch.polled_at is not None and watch.due_at > tx.now:
        watch.due_at = max(tx.now, watch.polled_at + watch.every)
    if changed & {"baseline", *_WHAT_IS_COMPARED}:
        _forget_baseline(tx, watch)
        watch.due_at = tx.now
    return _saved(tx, watch, "watch.edited", fields=sorted(changed))


def pause(tx: Tx, watch_id: int) -> Watch:
    watch = active(tx, watch_id)
    watch.state, watch.failures = WatchState.PAUSED, 0
    resolve_alert(tx, FAILING, str(watch.id))
    return _saved(tx, watch, "watch.paused")


def resume(tx: Tx, watch_id: int) -> Watch:
    """The baseline has stayed, so what changed during the pause is reported."""
    watch = _not_ended(tx, watch_id)
    if watch.state != WatchState.PAUSED:
        raise Conflict("wrong_state", f"Watch {watch.id} is not paused.")
    watch.state, watch.due_at = WatchState.ACTIVE, tx.now
    return _saved(tx, watch, "watch.resumed")


def end(tx: Tx, watch_id: int) -> Watch:
    watch = _not_ended(tx, watch_id)
    watch.state, watch.ended_at, watch.headers = WatchState.ENDED, tx.now, {}
    _forget_baseline(tx, watch)
    resolve_alert(tx, FAILING, str(watch.id))
    return _saved(tx, watch, "watch.ended")


def make_all_due(tx: Tx) -> int:
    """A poll under way began too early to count, so its watch is due again."""
    theirs = (watches.c.state == WatchState.ACTIVE, tx.principal.filter(watches.c.project))
    not_waiting = or_(watches.c.due_at > tx.now, watches.c.claim.is_not(None))
    return tx.db.execute(watches.update().where(*theirs, not_waiting).values(due_at=tx.now)).rowcount


def active(tx: Tx, watch_id: int) -> Watch:
    watch = _not_ended(tx, watch_id)
    if watch.state == WatchState.PAUSED:
        raise Conflict(
            "wrong_state", f"Watch {watch.id} is paused. `tilldawn watch resume {watch.id}` goes on."
        )
    return watch


def _not_ended(tx: Tx, watch_id: int) -> Watch:
    watch = Watch.find(tx.db, tx.principal, watch_id)
    if watch.state == WatchState.ENDED:
        raise Conflict("wrong_state", f"Watch {watch.id} has ended. Add a new one instead.")
    return watch


def _saved(tx: Tx, watch: Watch, kind: str, **data: object) -> Watch:
    watch.release()  # a poll under way was begun on the old terms
    watch.save(tx.db)
    tx.emit(kind, watch.project, watch=watch.id, name=watch.name, **data)
    return watch


def _definition(watch: Watch) -> dict[str, Any]:
    return {name: getattr(watch, name) for name in _EDITABLE}


def _patched(fields: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in (fields | changes).items() if value is not None}


def _forget_baseline(tx: Tx, watch: Watch) -> None:
    tx.db.execute(baselines.delete().where(baselines.c.watch == watch.id))
    watch.digest = watch.validated_url = watch.etag = watch.last_modified = None


def _is_taken(tx: Tx, watch: Watch, name: str) -> bool:
    return tx.db.scalar(_NAMESAKE, {"project": watch.project, "name": name}) not in (None, watch.id)


def _name_from_url(tx: Tx, watch: Watch) -> str:
    # Without the query, which may hold a key.
    name = watch.url.partition("//")[2].partition("?")[0].rstrip("/")[:100]
    return f"{name}-{secrets.token_hex(4)}" if _is_taken(tx, watch, name) else name


def _adopt(tx: Tx, watch: Watch) -> None:
    """Whoever adds or edits a watch answers for it from then on."""
    watch.token_digest = sponsor(tx)
    if not watch.name:
        watch.name = _name_from_url(tx, watch)
    elif _is_taken(tx, watch, watch.name):
        raise Conflict(
            "name_taken",
            f"The project {watch.project!r} has a watch named {watch.name!r}. Choose another name.",
        )
    dependencies.require_known(tx.acting_as(watch.principal), watch.card.get("after", []))


def _require_headers_stay_home(tx: Tx, watch: Watch, draft: Watch) -> None:
    """Or whoever may edit a watch could have its secrets sent to them, or used on another page."""
    origins = {(each.url.partition(":")[0].lower(), each.host) for each in (watch, draft)}
    if watch.headers and watch.url != draft.url and (len(origins) > 1 or not tx.principal.is_owner):
        raise Invalid(
            "headers_needed",
            "The watch's secret headers were given for its old URL. Give them again, or clear them.",
        )
