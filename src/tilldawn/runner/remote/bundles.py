"""Moves commits over a stream as git bundles. The server and the runner use the same code."""

import shutil
import tempfile
from pathlib import Path

from tilldawn.core.home import Home
from tilldawn.git import bundle
from tilldawn.git.repository import Repository
from tilldawn.relay.channel.stream import CHUNK, Stream
from tilldawn.runner.remote.wire import require_size

MAX_BUNDLE = 16 << 30


class Bundles:
    """Sends and receives bundles through temporary files in the home's `transit` folder."""

    def __init__(self, home: Home) -> None:
        self._folder = home.state / "transit"
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()

    async def send(self, stream: Stream, repository: Repository, commits: list[str], had: list[str]) -> None:
        """Leaves out what the receiver has already: the history of `had`."""
        with tempfile.NamedTemporaryFile(dir=self._folder) as temporary:
            await bundle.pack(repository, path := Path(temporary.name), commits, had)
            with path.open("rb") as file:
                while chunk := file.read(CHUNK):
                    await stream.write(chunk)

    async def receive(self, stream: Stream, repository: Repository, commits: list[str]) -> None:
        with tempfile.NamedTemporaryFile(dir=self._folder) as temporary:
            with (path := Path(temporary.name)).open("wb") as file:
                async for chunk in stream:
                    file.write(chunk)
                    require_size(file.tell(), MAX_BUNDLE)
            await bundle.unpack(repository, path, commits)
