"""Snapshots of the worktrees on this runner, for every server that follows them."""

import json
from pathlib import Path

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
        """What each connected server follows."""

    @property
    def _followed(self) -> dict[int, wire.Followed]:
        return {key: each for request in self._requests.values() for key, each in request.items()}

    def follow(self, channel: Channel, workspaces: dict[int, wire.Followed]) -> None:
        added = workspaces.keys() - self._requests.get(channel, {}).keys()
        self._requests = {other: request for other, request in self._requests.items() if other.is_open}
        self._requests[channel] = workspaces
        self.engine.follow_only({key: _target(each) for key, each in self._followed.items()})
        self.engine.deliver_again(added)

    def set_running(self, folders: set[str]) -> None:
        self.engine.set_running({key for key, each in self._followed.items() if each.path in folders})

    async def refresh(self, channel: Channel, stream: Stream) -> None:
        """Takes new snapshots, and sends them before the stream ends."""
        await self.engine.refresh(json.loads(await wire.read_all(stream)))

    def _deliver(self, key: int, snapshot: Snapshot) -> None:
        # Not `model_dump_json`, which would write the time as text.
        message = json.dumps(wire.SnapshotUpdate(workspace=key, snapshot=snapshot).model_dump()).encode()
        for channel in [channel for channel, request in self._requests.items() if key in request]:
            channel.send(message)


def _target(followed: wire.Followed) -> SnapshotTarget:
    folder = Path(followed.path)
    return SnapshotTarget(folder, Path(followed.git_dir), short_name(base_ref(folder.name)))
