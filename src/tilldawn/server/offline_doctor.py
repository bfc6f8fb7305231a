"""Runs the doctor while no server is up, without creating a board in a home that has none."""

from contextlib import AsyncExitStack
from tempfile import TemporaryDirectory
from typing import Any

from tilldawn import config
from tilldawn.core.clock import Clock
from tilldawn.core.errors import UserError
from tilldawn.core.home import Home
from tilldawn.core.principal import OWNER
from tilldawn.db.location import LAST_USED
from tilldawn.doctor.agents import try_agents
from tilldawn.doctor.doctor import Doctor, DoctorRequest
from tilldawn.doctor.findings import Diagnosis, problem
from tilldawn.doctor.machine import billing, check_machine
from tilldawn.git.process import Git
from tilldawn.runner.machine import Machine
from tilldawn.runner.runner import Runner
from tilldawn.runner.transport import Transport
from tilldawn.server.assembly import foundation


async def examine(home: Home, body: dict[str, Any]) -> Diagnosis:
    request = DoctorRequest.from_input(body)
    async with AsyncExitStack() as stack:
        try:
            settings = config.load(home)
            has_board = settings.db or (home.state / LAST_USED).exists()
            if home.is_runner_running() or (home.membership.exists() and not has_board):
                return await _examine_runner(Machine(home, settings, Git(), credentials=()), request)
            if not has_board:
                scratch = stack.enter_context(TemporaryDirectory(prefix="tilldawn-doctor-"))
                settings = settings.model_copy(update={"db": f"sqlite:///{scratch}/board.db"})
            server = foundation(stack, home, settings, Clock())
        except UserError as error:
            return Diagnosis.of([problem("settings and database", error.detail)])
        stack.push_async_callback(server.runner.close)
        core = server.core
        return await Doctor(server.runner, core.journal, core.reloader, core.validator).diagnose(
            OWNER, request
        )


async def _examine_runner(machine: Machine, request: DoctorRequest) -> Diagnosis:
    findings = [*await check_machine(machine), *billing(machine)]
    if request.agents:  # each runner has its own logins
        runner = Runner(machine, Clock(), Transport(), wake=lambda: None)
        try:
            findings += await try_agents(runner)
        finally:
            await runner.close()
    if request.notify or request.rehearse:
        findings.append(problem("runner", "This is a runner. Use --repo and --notify on the server."))
    return Diagnosis.of(findings)
