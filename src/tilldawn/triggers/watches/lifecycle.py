"""Adding, editing, pausing and ending watches."""

import secrets
from typing import Any

from sqlalchemy import or_

from tilldawn.core.errors import Conflict, Invalid
from tilldawn.core.principal import Principal
from tilldawn.db.tables.watches import watches
from tilldawn.journal import Tx
from tilldawn.triggers.changes import patched, patched_template
from tilldawn.triggers.trigger import TriggerState
from tilldawn.triggers.watches import baselines
from tilldawn.triggers.watches.options import NewWatch, WatchEdit
from tilldawn.triggers.watches.records import Watch

_REREADS_BASELINE = {"url", "select", "links", "ignore"}
_EDITABLE = NewWatch.model_fields.keys() - {"project", "card"}


def build(request: NewWatch, project: str, host: str, *, limited: bool) -> Watch:
    fields = request.model_dump(exclude={"project", "card"})
    fields["name"] = request.name or ""
    template = request.card.model_dump(exclude_unset=True) | {"project": project}
    projects = [project] if limited else None
    return Watch(**fields, project=project, host=host, projects=projects, template=template)


def add(tx: Tx, watch: Watch) -> Watch:
    _ensure_unique_name(tx, watch)
    watch.due_at = tx.now
    watch.add(tx)
    return watch


def with_changes(watch: Watch, edit: WatchEdit) -> NewWatch:
    """The request that would have created the edited watch, so that it can be validated like a new one."""
    fields = patched(_definition(watch), edit.changes | {"new_baseline": None})
    card = patched_template(watch.template, edit.card)
    return NewWatch.from_input(fields | {"project": watch.project, "card": card})


def edit(tx: Tx, seen: Watch, draft: Watch, request: WatchEdit) -> Watch:
    """Stores `draft`, the validated result of applying `request` to the watch as it was `seen`."""
    watch = _find_not_ended(tx, seen.id)
    before, after = _definition(watch), _definition(draft)
    if before != _definition(seen):
        raise Conflict("edited_meanwhile", f"Watch {watch.id} was edited meanwhile. Try again.")
    changed = {name for name in before if before[name] != after[name]}
    if request.new_baseline:
        changed.add("baseline")
    if not changed:
        return watch

    if "card" in changed or (draft.limited and not watch.limited):
        watch.last_card = None  # that card has the old options or rights, so it gets no more follow-ups
    # Limits are never lifted: the URL or the command may have come from a limited token.
    watch.projects = watch.projects or draft.projects
    vars(watch).update({name: after[name] for name in _EDITABLE}, host=draft.host, template=draft.template)
    _ensure_unique_name(tx, watch)
    watch.take_ownership(tx)
    if "every" in changed and watch.polled_at is not None and watch.due_at > tx.now:
        watch.due_at = max(tx.now, watch.polled_at + watch.every)
    if request.new_baseline or ("url" in changed and not baselines.has_held_change(tx.db, watch)):
        baselines.delete(tx.db, watch)
        watch.due_at = tx.now
    elif changed & _REREADS_BASELINE:
        baselines.keep_across_edit(tx.db, watch, seen.selector)
        watch.due_at = tx.now
    watch.release(tx, watch.due_at)  # discards a poll in progress, which uses the old options
    watch.save_and_emit(tx, "edited", fields=sorted(changed))
    return watch


def pause(tx: Tx, watch_id: int) -> Watch:
    watch = find_active(tx, watch_id)
    watch.release(tx, watch.due_at)
    watch.pause(tx)
    return watch


def resume(tx: Tx, watch_id: int) -> Watch:
    """The baseline was kept, so what changed during the pause is reported."""
    watch = _find_not_ended(tx, watch_id)
    if watch.state != TriggerState.PAUSED:
        raise Conflict("wrong_state", f"Watch {watch.id} is not paused.")
    watch.due_at = tx.now
    watch.resume(tx)
    return watch


def end(tx: Tx, watch_id: int) -> Watch:
    watch = _find_not_ended(tx, watch_id)
    watch.state, watch.ended_at, watch.headers = TriggerState.ENDED, tx.now, {}
    baselines.delete(tx.db, watch)
    watch.clear_failures(tx)
    watch.release(tx, watch.due_at)
    watch.save_and_emit(tx, "ended")
    return watch


def make_all_due(tx: Tx) -> int:
    """A poll in progress began before this request, so its watch is polled once more."""
    visible = (watches.c.state == TriggerState.ACTIVE, tx.principal.filter(watches.c.project))
    not_waiting = or_(watches.c.due_at > tx.now, watches.c.holder.is_not(None))
    return tx.db.execute(watches.update().where(*visible, not_waiting).values(due_at=tx.now)).rowcount


def find_active(tx: Tx, watch_id: int) -> Watch:
    watch = _find_not_ended(tx, watch_id)
    if watch.state == TriggerState.PAUSED:
        raise Conflict("wrong_state", f"Watch {watch.id} is paused. Run `tilldawn watch resume {watch.id}`.")
    return watch


def _find_not_ended(tx: Tx, watch_id: int) -> Watch:
    watch = Watch.find(tx.db, tx.principal, watch_id)
    if watch.state == TriggerState.ENDED:
        raise Conflict("wrong_state", f"Watch {watch.id} has ended. Add a new one instead.")
    return watch


def _definition(watch: Watch) -> dict[str, Any]:
    """The editable fields, under their names in the API."""
    return {name: getattr(watch, name) for name in _EDITABLE} | {"card": watch.template}


def _ensure_unique_name(tx: Tx, watch: Watch) -> None:
    if watch.name:
        watch.require_free_name(tx.db)
        return
    # Without the query string, which may hold an API key.
    watch.name = watch.url.partition("//")[2].partition("?")[0].rstrip("/")[:100]
    if watch.name_is_taken(tx.db):
        watch.name += f"-{secrets.token_hex(4)}"


def require_headers_for_new_url(principal: Principal, watch: Watch, draft: Watch) -> None:
    """Otherwise anyone who may edit a watch could send its secret headers to a URL of their choice."""
    origins = {(each.url.partition(":")[0].lower(), each.host) for each in (watch, draft)}
    if watch.headers and watch.url != draft.url and (len(origins) > 1 or not principal.is_owner):
        raise Invalid(
            "headers_needed",
            "The watch's secret headers were given for its old URL. Give them again, or clear them.",
        )
