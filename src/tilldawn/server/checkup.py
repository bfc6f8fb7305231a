"""The doctor's examination while no server is up. It makes no board where there is none."""

from contextlib import AsyncExitStack
from tempfile import TemporaryDirectory
from typing import Any

from tilldawn import config
from tilldawn.api.routes.doctor import Examination, diagnose
from tilldawn.clock import Clock
from tilldawn.db.location import LAST_USED
from tilldawn.errors import Refusal
from tilldawn.git.process import Git
from tilldawn.home import Home
from tilldawn.oversight.doctor import Doctor
from tilldawn.oversight.findings import Diagnosis, problem
from tilldawn.oversight.fitness import billing, fitness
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
        except Refusal as error:
            return Diagnosis.of([problem("settings and database", error.detail)])
        stack.push_async_callback(server.runner.close)
        return await diagnose(
            server.core, Doctor(server.runner.machine, server.core.journal, server.core.reloader), asked
        )


async def _of_runner(machine: Machine, asked: Examination) -> Diagnosis:
    findings = [*await fitness(machine), *billing(machine)]
    if asked != Examination():
        findings.append(problem("runner", "This is a runner. Rehearse, or test channels, on the server."))
    return Diagnosis.of(findings)
