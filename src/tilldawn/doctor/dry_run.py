"""Runs a repository's setup and check on its base, in the same sandbox as a card's."""

import secrets

from tilldawn.board.cards.validation import CardValidator
from tilldawn.board.records import Card
from tilldawn.board.runs.jobs import check_job
from tilldawn.core.errors import Invalid
from tilldawn.core.fields import Command, Line, Model, Name
from tilldawn.core.principal import OWNER
from tilldawn.doctor.findings import Finding, ok, problem, warning
from tilldawn.options.models import NewCard
from tilldawn.protocol.jobs import JobKind
from tilldawn.protocol.messages import Outcome
from tilldawn.runner.runner import Runner
from tilldawn.runner.steps.check import CheckResult
from tilldawn.runner.steps.setup import SetupResult

_OFFLINE = "\nA check has no network. If this one downloads, move that to a setup, or grant --network."


class DryRun(Model):
    """A card's options. Those that are left out come from the project's defaults."""

    repo: Line
    base: Name | None = None
    project: Name | None = None
    agent: Name | None = None
    setup: Command | None = None
    check: Command | None = None
    network: bool = False


async def dry_run(runner: Runner, validator: CardValidator, request: DryRun) -> list[Finding]:
    card = await _as_card(validator, request)
    options = card.options
    steps = {
        name: command for name, command in (("setup", options.setup), ("check", options.check)) if command
    }
    if not steps:
        hint = f"Give --setup or --check, or set them under [projects.{card.project}]."
        return [warning("repository", f"There is no setup or check to run. {hint}")]
    # Far above the number of any job on the board.
    number, settings = 2**48 + secrets.randbits(32), runner.machine.settings
    ended = await runner.run_directly(
        check_job(card, JobKind.DRY_RUN, number, str(card.base_commit), settings)
    )
    failures = {"setup": ended.last(SetupResult).failure, "check": ended.last(CheckResult).failure}
    if ended.outcome is not Outcome.FINISHED and not failures["setup"]:
        return [problem("repository", ended.error or f"{ended.ending.capitalize()}.")]
    is_sandboxed = card.runs_sandboxed(settings)
    where = f"on {card.base}, {'in the sandbox' if is_sandboxed else 'without a sandbox'}"
    findings: list[Finding] = []
    for name, command in steps.items():
        if failure := failures[name]:
            hint = _OFFLINE if name == "check" and is_sandboxed and not options.network else ""
            return [*findings, problem(name, f"`{command}` fails {where}. {failure}{hint}")]
        findings.append(ok(name, f"`{command}` passes {where}."))
    return findings


async def _as_card(validator: CardValidator, request: DryRun) -> Card:
    new = NewCard.model_validate({"prompt": "Dry run", **request.model_dump(exclude_defaults=True)})
    try:
        [prepared] = await validator.prepare(OWNER, [new])
    except Invalid as error:
        if error.code != "unknown_agent" or request.agent:
            raise
        # No agent is installed yet; assume the default, a sandboxed one.
        [prepared] = await validator.prepare(OWNER, [new.model_copy(update={"run": ":"})])
        prepared.card.confined = True
    return prepared.card
