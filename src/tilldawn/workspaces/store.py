"""The latest snapshots, in memory, wherever they were taken."""

import json
from collections.abc import Callable, Iterable

from tilldawn.core.fields import Model
from tilldawn.journal.feed import Notice
from tilldawn.workspaces.snapshot import Snapshot


class Snapshots(Model):
    """The latest snapshot of each requested workspace."""

    snapshots: dict[int, Snapshot]
    pending: list[int]
    """Workspaces that have no snapshot yet. Theirs follow on the stream."""


class Store:
    """Keeps each workspace's latest snapshot, and publishes changes to the stream."""

    def __init__(self, publish: Callable[[Notice], None]) -> None:
        self._publish = publish
        self._latest: dict[int, Snapshot] = {}
        self._json: dict[int, str] = {}

    def get(self, workspace: int) -> Snapshot | None:
        return self._latest.get(workspace)

    def put(self, workspace: int, project: str, card: int | None, snapshot: Snapshot) -> None:
        """Publishes it, unless only its time is new."""
        has_changed = snapshot.differs_from(self.get(workspace))
        self._latest[workspace], self._json[workspace] = snapshot, snapshot.model_dump_json()
        if has_changed:
            notice = f'{{"id":{workspace},"card":{json.dumps(card)},"snapshot":{self._json[workspace]}}}'
            self._publish(Notice("snapshot", project, notice))

    def drop(self, workspace: int) -> None:
        self._latest.pop(workspace, None)
        self._json.pop(workspace, None)

    def batch(self, workspaces: Iterable[int]) -> str:
        """`Snapshots` as JSON, joined from text that was made once for each."""
        known, pending = [], []
        for workspace in workspaces:
            if text := self._json.get(workspace):
                known.append(f'"{workspace}":{text}')
            else:
                pending.append(workspace)
        return f'{{"snapshots":{{{",".join(known)}}},"pending":{json.dumps(pending)}}}'
