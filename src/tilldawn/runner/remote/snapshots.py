"""Snapshots of the worktrees on this runner, for every server that follows them."""

import json
import pathlib

from tilldawn.background.loops import Wake
from tilldawn.config.workspaces import WorkspacesSettings
from tilldawn.core.clock import Clock
from tilldawn.git.process import Git
from tilldawn.git.state.facts import short_name
from tilldawn.relay.channel.channel import Channel
from tilldawn.relay.channel.stream import Stream
from tilldawn.runner.remote import wire
from tilldawn.runner.remote.mirror import base_ref
from tilldawn.workspaces.engine import Engine
from tilldawn.workspaces.reader import SnapshotTarget
from tilldawn.workspaces.snapshot import Snapshot


class SnapshotService:
    """Runs the snapshot engine for the workspaces that servers follow, and pushes the results."""

    def __init__(self, git: Git, clock: Clock, settings: WorkspacesSettings, wake: Wake) -> None:
        self.engine = Engine(git, clock, settings, self._deliver, wake)
        self._requests: dict[Channel, dict[int, wire.Followed]] = {}
        self._followed: dict[int, wire.Followed] = {}
        self._latest: dict[int, Snapshot] = {}

    def follow(self, channel: Channel, workspaces: dict[int, wire.Followed]) -> None:
        added = workspaces.keys() - self._requests.get(channel, {}).keys()
        self._requests = {other: asked for other, asked in self._requests.items() if other.is_open} | {
            channel: workspaces
        }
        before = self._followed
        self._followed = {key: each for asked in self._requests.values() for key, each in asked.items()}
        for key in [key for key, each in before.items() if each != self._followed.get(key)]:
            self.engine.forget(key)
            self._latest.pop(key, None)
        for key, each in self._followed.items():
            if each != before.get(key):
                folder = pathlib.Path(each.path)
                self.engine.follow(
                    key, SnapshotTarget(folder, pathlib.Path(each.git_dir), short_name(base_ref(folder.name)))
                )
        for key in added & self._latest.keys():
            _send(channel, key, self._latest[key])

    def set_running(self, folders: set[str]) -> None:
        self.engine.set_running({key for key, each in self._followed.items() if each.path in folders})

    async def refresh(self, channel: Channel, stream: Stream) -> None:
        """Takes new snapshots, and sends them before the stream ends."""
        await self.engine.refresh(json.loads(await wire.read_all(stream)))

    def _deliver(self, key: int, snapshot: Snapshot) -> None:
        self._latest[key] = snapshot
        for channel in [channel for channel, asked in self._requests.items() if key in asked]:
            _send(channel, key, snapshot)


def _send(channel: Channel, key: int, snapshot: Snapshot) -> None:
    # Not `model_dump_json`, which would write the time as text.
    channel.send(json.dumps(wire.SnapshotUpdate(workspace=key, snapshot=snapshot).model_dump()).encode())
