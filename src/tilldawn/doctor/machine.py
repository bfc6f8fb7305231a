"""Whether a machine can run cards, be it a server's or a runner's."""

import shutil
from collections.abc import AsyncIterator, Iterator

from tilldawn.agents import ADAPTERS
from tilldawn.doctor.findings import Finding, ok, problem, warning
from tilldawn.git.process import GitError
from tilldawn.runner.machine import Machine
from tilldawn.runner.versions import MIN_GIT, too_old

_API_KEYS = {
    "claude": {"ANTHROPIC_API_KEY": "will", "ANTHROPIC_AUTH_TOKEN": "will"},
    "codex": {"CODEX_API_KEY": "will", "OPENAI_API_KEY": "may"},
}


async def check_machine(machine: Machine) -> list[Finding]:
    return [await _git(machine), *[each async for each in _agents(machine)], await _sandbox(machine)]


def billing(machine: Machine) -> Iterator[Finding]:
    for name, agent in machine.agents.items():
        env = machine.env | agent.env
        for key, surely in _API_KEYS.get(agent.kind or "", {}).items():
            if env.get(key):
                said = f"{key} is set, so runs of {name} {surely} be billed to that API key in place of "
                said += "a subscription. To use a subscription, unset it and restart tilldawn."
                yield warning("billing", said)


async def _git(machine: Machine) -> Finding:
    try:
        said = (await machine.git.run(machine.home.root, "version")).text
    except GitError as error:
        return problem("git", f"{error}. Install git.")
    return problem("git", why) if (why := too_old("git", said, MIN_GIT)) else ok("git", said)


async def _agents(machine: Machine) -> AsyncIterator[Finding]:
    if not machine.agents:
        said = "None was found, so only --run cards work here. Put claude or codex on the PATH."
        yield warning("agents", said)
    for name, agent in machine.agents.items():
        if why := await machine.why_no_agent(name, agent):
            yield problem(f"agent {name}", why)
        else:
            found = shutil.which(agent.program or name, path=(machine.env | agent.env).get("PATH"))
            yield ok(f"agent {name}", f"{found}{'' if agent.sandbox else ', not confined'}")


async def _sandbox(machine: Machine) -> Finding:
    confined = [agent for agent in machine.agents.values() if agent.sandbox]
    needs = sorted({need for agent in confined for need in ADAPTERS[agent.kind or ""].sandbox_needs})
    if why := await machine.why_no_sandbox(tuple(needs), machine.env.get("PATH")):
        return (problem if confined else warning)("sandbox", why)
    return ok("sandbox", "A confined command ran.")
