"""Checks that a server's or runner's machine has git, agents and a working sandbox."""

import shutil
from collections.abc import AsyncIterator, Iterator

from tilldawn.config.agents import BUILT_IN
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
        for key, verb in _API_KEYS.get(agent.kind or "", {}).items():
            if env.get(key):
                text = f"{key} is set, so runs of {name} {verb} be billed to that API key in place of "
                text += "a subscription. To use a subscription, unset it and restart tilldawn."
                yield warning("billing", text)


async def _git(machine: Machine) -> Finding:
    try:
        text = (await machine.git.run(machine.home.root, "version")).text
    except GitError as error:
        return problem("git", f"{error}. Install git.")
    return problem("git", why) if (why := too_old("git", text, MIN_GIT)) else ok("git", text)


async def _agents(machine: Machine) -> AsyncIterator[Finding]:
    if not machine.agents:
        text = "No agent was found, so only --run cards work here. Put one of these on the PATH: "
        text += f"{', '.join(BUILT_IN)}."
        yield warning("agents", text)
    for name, agent in machine.agents.items():
        if why := await machine.why_no_agent(name, agent):
            yield problem(f"agent {name}", why)
        else:
            found = shutil.which(agent.program or name, path=(machine.env | agent.env).get("PATH"))
            yield ok(f"agent {name}", f"{found}{'' if agent.sandbox else ', without a sandbox'}")


async def _sandbox(machine: Machine) -> Finding:
    sandboxed = [agent for agent in machine.agents.values() if agent.sandbox]
    if why := await machine.why_no_sandbox():
        return (problem if sandboxed else warning)("sandbox", why)
    return ok("sandbox", "A sandboxed command ran.")
