"""The doctor's examination while no server is up."""

from contextlib import AsyncExitStack
from typing import Any

from tilldawn import config
from tilldawn.api.routes.doctor import Examination, diagnose
from tilldawn.clock import Clock
from tilldawn.errors import Refusal
from tilldawn.home import Home
from tilldawn.oversight.doctor import Diagnosis, Doctor, problem
from tilldawn.server.assembly import foundation


async def examine(home: Home, request: dict[str, Any]) -> Diagnosis:
    asked = Examination.from_input(request)
    async with AsyncExitStack() as stack:
        try:
            server = foundation(stack, home, config.load(home), Clock())
        except Refusal as error:
            return Diagnosis.of([problem("settings and database", error.detail)])
        stack.push_async_callback(server.runner.close)
        return await diagnose(server.core, Doctor(server.runner.machine, server.core.journal), asked)
