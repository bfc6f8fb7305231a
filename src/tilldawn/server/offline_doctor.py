"""The doctor's examination while no server is up. It makes no board where there is none."""

from contextlib import AsyncExitStack
from tempfile import TemporaryDirectory
from typing import Any

from tilldawn import config
from tilldawn.api.routes.oversight.doctor import Examination, diagnose
from tilldawn.core.clock import Clock
from tilldawn.core.errors import UserError
from tilldawn.core.home import Home
from tilldawn.db.location import LAST_USED
from tilldawn.doctor.doctor import Doctor
from tilldawn.doctor.findings import Diagnosis, problem
from tilldawn.doctor.machine import billing, check_machine
from tilldawn.git.process import Git
from tilldawn.runner.machine import Machine
from tilldawn.server.assembly import foundation


async def examine(home: Home, request: dict[str, Any]) -> Diagnosis:
    asked = Examination.from_input(request)
    async with AsyncExitStack() as stack:
        try:
            settings = config.load(home)
            has_board = settings.db or (home.state / LAST_USED).exists()
            if home.has_runner_up() or (home.membership.exists() and not has_board):
                return await _of_runner(Machine(home, settings, Git(), credentials=()), asked)
            if not has_board:
                scratch = stack.enter_context(TemporaryDirectory(prefix="tilldawn-doctor-"))
                settings = settings.model_copy(update={"db": f"sqlite:///{scratch}/board.db"})
            server = foundation(stack, home, settings, Clock())
        except UserError as error:
            return Diagnosis.of([problem("settings and database", error.detail)])
        stack.push_async_callback(server.runner.close)
        return await diagnose(
            server.core, Doctor(server.runner, server.core.journal, server.core.reloader), asked
        )


async def _of_runner(machine: Machine, asked: Examination) -> Diagnosis:
    findings = [*await check_machine(machine), *billing(machine)]
    if asked != Examination():
        findings.append(problem("runner", "This is a runner. Rehearse, or test channels, on the server."))
    return Diagnosis.of(findings)
