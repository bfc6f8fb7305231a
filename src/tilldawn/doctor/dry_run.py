"""Runs a repository's setup and check on its base, in the same sandbox as a card's."""

import re
from pathlib import Path

from tilldawn.board.cards.validation import CardValidator
from tilldawn.board.records import Card
from tilldawn.board.runs import project_hosts
from tilldawn.board.runs.jobs import check_job
from tilldawn.core.errors import Invalid
from tilldawn.core.fields import Command, Line, Model, Name
from tilldawn.core.principal import OWNER
from tilldawn.doctor.agents import unused_job_number
from tilldawn.doctor.findings import Finding, ok, problem, warning
from tilldawn.journal import Journal
from tilldawn.options.models import NewCard
from tilldawn.protocol.jobs import JobKind
from tilldawn.protocol.messages import Outcome
from tilldawn.runner.machine import Machine
from tilldawn.runner.runner import Runner
from tilldawn.runner.steps.check import CheckResult
from tilldawn.runner.steps.setup import SetupResult

_MISSING_PATH = re.compile(
    r"(/[^\s:'\"]+)['\"]?: (No such file|Read-only file)|file or directory: '(/[^']+)'"
)


class DryRun(Model):
    """A card's options. Those that are left out come from the project's defaults."""

    repo: Line
    base: Name | None = None
    project: Name | None = None
    agent: Name | None = None
    setup: Command | None = None
    check: Command | None = None
    network: bool = False
    as_project_file: bool = False
    """Run the setup and check as those of a new tilldawn.toml: sandboxed, and in place of the present one."""


async def dry_run(
    runner: Runner, journal: Journal, validator: CardValidator, request: DryRun
) -> list[Finding]:
    card = await _as_card(validator, request)
    options = card.options
    steps = {
        name: command for name, command in (("setup", options.setup), ("check", options.check)) if command
    }
    if not steps:
        hint = "Give --setup or --check, or let `tilldawn init` find them."
        return [warning("repository", f"There is no setup or check to run. {hint}")]
    number, settings = unused_job_number(), runner.machine.settings
    commit = str(card.base_commit)
    job = await journal.read(lambda db: check_job(db, card, JobKind.DRY_RUN, number, commit, settings))
    ended = await runner.run_directly(job)
    await journal.write(lambda tx: project_hosts.add(tx, card.project, ended.used_hosts))
    failures = {"setup": ended.last(SetupResult).failure, "check": ended.last(CheckResult).failure}
    if ended.outcome is not Outcome.FINISHED and not failures["setup"]:
        return [problem("repository", ended.error or f"{ended.ending.capitalize()}.")]
    sandboxed = steps if card.runs_sandboxed(settings) else card.sandboxed_commands
    hosts = ", ".join(sorted({*job.sandbox.hosts, *ended.used_hosts})) or "none"
    findings = [ok("hosts", f"Setups of {card.project} have used these, so its agents may too: {hosts}.")]
    findings = findings if sandboxed else []
    defaults = settings.projects.get(card.project)
    if request.as_project_file and (names := [name for name in steps if getattr(defaults, name, None)]):
        text = f"[projects.{card.project}] in config.toml overrides the {' and '.join(names)}."
        findings.append(warning("project", text))
    for name, command in steps.items():
        is_sandboxed = name in sandboxed
        where = f"on {card.base}, {'in the sandbox' if is_sandboxed else 'without a sandbox'}"
        if failure := failures[name]:
            hint = _grants_for(name, failure, ended.blocked_hosts, runner.machine) if is_sandboxed else ""
            return [*findings, problem(name, f"`{command}` fails {where}. {failure}{hint}")]
        findings.append(ok(name, f"`{command}` passes {where}."))
    return findings


def _grants_for(step: str, failure: str, blocked: list[str], machine: Machine) -> str:
    """Names what the command missed, as far as its output or the proxy tells."""
    prefix = "--setup-" if step == "setup" else "--"
    grants = [f"--allow-host {host}" for host in blocked]
    for found in _MISSING_PATH.finditer(failure):
        path, is_write = Path(found[1] or found[3]), "Read-only" in found[0]
        if is_write and path.parent.exists():
            grants.append(f"--writable {path.parent}")
        elif path.exists():
            grants.append(f"{prefix}readable {path}")
    grants += [
        f"{prefix}env {name}"
        for name in machine.env
        if "_" in name and re.search(rf"\b{re.escape(name)}\b", failure)
    ]
    if not grants and re.search("connection refused", failure, re.IGNORECASE):
        grants.append("--allow-host localhost:PORT")
    return f"\nIf the sandbox is in its way, grant: {' '.join(dict.fromkeys(grants))}" if grants else ""


async def _as_card(validator: CardValidator, request: DryRun) -> Card:
    options = request.model_dump(exclude_defaults=True, exclude={"as_project_file"})
    new = NewCard.model_validate({"prompt": "Dry run", **options})
    shared: dict[str, str] | None = {} if request.as_project_file else None
    try:
        [prepared] = await validator.prepare(OWNER, [new], shared)
    except Invalid as error:
        if error.code != "unknown_agent" or request.agent:
            raise
        # No agent is installed yet; assume the default, a sandboxed one.
        [prepared] = await validator.prepare(OWNER, [new.model_copy(update={"run": ":"})], shared)
        prepared.card.confined = True
    if request.as_project_file:
        prepared.card.untrusted_commands = [command for command in (request.setup, request.check) if command]
    return prepared.card
