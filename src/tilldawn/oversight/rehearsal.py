"""Runs a repository's setup and check on its base, confined as a card's would be."""

from tilldawn.board.intake import Intake
from tilldawn.board.records import Card
from tilldawn.errors import Invalid
from tilldawn.fields import Command, Line, Model, Name
from tilldawn.git.process import GitError
from tilldawn.options import NewCard
from tilldawn.oversight.findings import Finding, ok, problem, warning
from tilldawn.runner.machine import Machine
from tilldawn.runner.trial import Subject, trial
from tilldawn.scope import OWNER

_OFFLINE = "\nA check has no network. If this one downloads, move that to a setup, or grant --network."


class Rehearsal(Model):
    """A card's options. Those that are left out come from the project's defaults."""

    repo: Line
    base: Name | None = None
    project: Name | None = None
    agent: Name | None = None
    setup: Command | None = None
    check: Command | None = None
    network: bool = False


async def rehearse(machine: Machine, intake: Intake, asked: Rehearsal) -> list[Finding]:
    card = await _as_card(intake, asked)
    recipe = card.options
    steps = {name: command for name, command in (("setup", recipe.setup), ("check", recipe.check)) if command}
    if not steps:
        way_on = f"Give --setup or --check, or set them under [projects.{card.project}]."
        return [warning("repository", f"There is nothing to rehearse. {way_on}")]
    assert card.repo and card.base_commit
    try:
        subject = Subject(card.repo, card.base_commit, recipe, card.confined, card.project)
        async with trial(machine, subject) as scratch:
            failure = await scratch.run()
    except GitError as error:
        return [problem("repository", f"Its base cannot be checked out: {error}")]
    if failure and failure.step == "machine":
        return [problem("repository", str(failure))]

    is_confined = card.runs_confined(machine.settings)
    where = f"on {card.base}, {'confined' if is_confined else 'not confined'}"
    findings: list[Finding] = []
    for name, command in steps.items():
        if failure and failure.step == name:
            hint = _OFFLINE if name == "check" and is_confined and not recipe.network else ""
            return [*findings, problem(name, f"`{command}` fails {where}. {failure}{hint}")]
        findings.append(ok(name, f"`{command}` passes {where}."))
    return findings


async def _as_card(intake: Intake, asked: Rehearsal) -> Card:
    request = NewCard(prompt="Rehearse", **asked.model_dump(exclude_defaults=True))
    try:
        [prepared] = await intake.prepare(OWNER, [request])
    except Invalid as error:
        if error.code != "unknown_agent" or asked.agent:
            raise
        # No agent is installed yet; the one that will be is confined.
        [prepared] = await intake.prepare(OWNER, [request.model_copy(update={"run": ":"})])
        prepared.card.confined = True
    return prepared.card
