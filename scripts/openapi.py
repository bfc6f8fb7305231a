"""Prints the API's OpenAPI description, from which the page's types are made."""

import asyncio
import json
import tempfile
from pathlib import Path

from tilldawn.api.app import create_app
from tilldawn.config import Settings
from tilldawn.core.clock import Clock
from tilldawn.core.home import Home
from tilldawn.server.main import assemble


async def describe(folder):
    async with assemble(Home(Path(folder)), Settings(slots=0), Clock()) as server:
        return create_app(server.core, server.routers).openapi()


with tempfile.TemporaryDirectory() as folder:
    print(json.dumps(asyncio.run(describe(folder))))
