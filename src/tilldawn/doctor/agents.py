"""Makes one tiny real request with each agent, in its sandbox, so that an expired login shows in time."""

import secrets

from tilldawn.agents import ADAPTERS
from tilldawn.core.clock import MINUTE, local_time
from tilldawn.doctor.findings import Finding, ok, problem, warning
from tilldawn.options.models import RunOptions
from tilldawn.protocol.jobs import Job, JobKind, SandboxSpec, WorkspaceSpec
from tilldawn.protocol.messages import Outcome
from tilldawn.protocol.usage import Usage
from tilldawn.runner.log import log_name
from tilldawn.runner.runner import Runner
from tilldawn.runner.steps.agent import AgentResult, RunAgent

PROMPT = "This is a test of the connection. Use no tool, and answer only with the word OK."
TIMEOUT = 1.5 * MINUTE


def unused_job_number() -> int:
    """Far above the number of any job on the board."""
    return 2**48 + secrets.randbits(32)


async def try_agents(runner: Runner) -> list[Finding]:
    """One after the other, since each program takes much memory."""
    names = [
        name for name, each in runner.machine.agents.items() if ADAPTERS[each.kind or "command"].progress
    ]
    tried = [await _try(runner, name) for name in names]
    total = sum((usage for _, usage in tried), Usage())
    spent = [ok("cost", f"These requests used {_amount(total)}. No budget counts them.")] if tried else []
    return [*(finding for finding, _ in tried), *spent]


async def _try(runner: Runner, agent: str) -> tuple[Finding, Usage]:
    number, name = unused_job_number(), f"request {agent}"
    job = Job(
        purpose=JobKind.DRY_RUN,
        run=number,
        card=0,
        project="default",
        log=log_name("doctor", number),
        workspace=WorkspaceSpec(folder=f"doctor-{number}", is_disposable=True),
        sandbox=SandboxSpec(is_wanted=True, only_granted_hosts=True),
        options=RunOptions.model_validate({"agent": agent, "timeout": 2 * TIMEOUT, "stall": TIMEOUT}),
        steps=[RunAgent(agent=agent, prompt=PROMPT)],
    )
    ended = await runner.run_directly(job)
    if ended.outcome is Outcome.FINISHED:
        where = "in the sandbox" if runner.machine.agent(agent).sandbox else "without a sandbox"
        return ok(name, f"It answered {where}, for {_amount(ended.usage)}."), ended.usage
    text = ended.error or f"{ended.ending}."
    if resets_at := ended.last(AgentResult).resets_at:
        text += f"\nThe limit ends at {local_time(resets_at)}."
    if ended.blocked_hosts:
        hosts = ", ".join(ended.blocked_hosts)
        text += f"\nThe sandbox refused {hosts}. Add what it needs to `hosts` under [agents.{agent}]."
    passes = ended.outcome in (Outcome.LIMIT, Outcome.TRANSIENT)
    return (warning if passes else problem)(name, f"{ended.outcome}: {text}"), ended.usage


def _amount(usage: Usage) -> str:
    tokens = "an unknown number of tokens" if usage.tokens is None else f"{usage.tokens:,} tokens"
    if usage.cost_usd is None:
        return f"{tokens}, at an unknown cost"
    return f"{tokens}, or ${usage.cost_usd:.4f}{' (estimated)' if usage.is_estimate else ''}"
