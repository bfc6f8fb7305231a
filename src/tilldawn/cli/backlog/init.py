"""The command that finds a repository's setup and check, tries them, and writes tilldawn.toml."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tilldawn.cli.admin.doctor import diagnose, print_findings
from tilldawn.cli.cards.change import PANEL
from tilldawn.cli.output import AsJson, print_facts, print_json, say, warn
from tilldawn.core.errors import Invalid, UserError
from tilldawn.options.declaration import PROJECT_FILE

if TYPE_CHECKING:
    from tilldawn.git.repository import Repository

app = typer.Typer()
_COMMANDS = ("setup", "check")
_HEADER = (
    "# Defaults for this repository's tilldawn cards. They count once committed, and run in the sandbox.\n"
)
_TRIAL = ("repository", "project", *_COMMANDS)
_UNKNOWN = "Found no uv, Poetry, pip, npm, pnpm, yarn, cargo, Go or make project among the committed files."
OwnCommand = Annotated[str | None, typer.Option(metavar="COMMAND", help="In place of its own; '' for none.")]


@app.command(rich_help_panel=PANEL)
def init(
    repo: Annotated[
        Path, typer.Option(help="By default, the current folder's.", show_default=False)
    ] = Path(),
    setup: OwnCommand = None,
    check: OwnCommand = None,
    commit: Annotated[bool, typer.Option("--commit", help="Also commit the file, and nothing else.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the commands of an existing file.")] = False,
    trial: Annotated[bool, typer.Option("--try/--no-try", help="Try them in the sandbox first.")] = True,
    as_json: AsJson = False,
) -> None:
    """Find a repository's setup and check, try them in the sandbox, and write tilldawn.toml."""
    given = {name: value for name, value in zip(_COMMANDS, (setup, check), strict=True) if value is not None}
    repository, kind, commands = asyncio.run(_choose(repo.expanduser().absolute(), given, force))
    path = repository.root / PROJECT_FILE
    text = _with_commands(path, commands)
    if not as_json:
        if kind:
            say(f"Found a project that uses {kind}.")
        elif not given:
            say(f"Keeping {path}; --force looks at the project again.")
        print_facts((name, commands.get(name) or "(none)") for name in _COMMANDS)
    findings = _try(repository.root, commands, as_json) if trial and commands else []
    is_ok = all(finding["level"] != "problem" for finding in findings)
    is_written = is_ok and (not path.exists() or path.read_bytes() != text.encode())
    if is_written:
        path.write_bytes(text.encode())
    is_committed = is_ok and asyncio.run(_commit(repository) if commit else _is_committed(repository))
    if as_json:
        result = {
            "ok": is_ok,
            "kind": kind,
            "path": str(path),
            "written": is_written,
            "committed": is_committed,
        }
        print_json(result | {name: commands.get(name) for name in _COMMANDS} | {"findings": findings})
    elif not is_ok:
        warn(
            "Nothing was written. Give other commands with --setup and --check, or keep these with --no-try."
        )
    else:
        _say_next_step(path, is_written, is_committed, has_check="check" in commands)
    raise typer.Exit(not is_ok)


async def _choose(
    folder: Path, given: dict[str, str], force: bool
) -> tuple["Repository", str | None, dict[str, str]]:
    """The repository, the kind of project if one was detected, and the commands."""
    from tilldawn.backlog.detection import propose
    from tilldawn.board.cards import project_file
    from tilldawn.git.process import Git
    from tilldawn.git.repository import Repository

    repository = await Repository.discover(Git(), folder)
    base, path = await repository.base(None), repository.root / PROJECT_FILE
    if path.is_symlink():
        raise Invalid("bad_project_file", f"{path} is a link. Make it a plain file.")
    kind: str | None = None
    found: dict[str, Any] = project_file.parse(path.read_bytes(), str(path)) if path.exists() else {}
    if force or not found.keys() & set(_COMMANDS):
        proposal = await propose(repository, base.commit) if len(given) < len(_COMMANDS) else None
        if not (proposal or given):
            raise Invalid("unknown_project", f"{_UNKNOWN} Give the commands with --setup and --check.")
        kind = proposal.kind if proposal else None
        found = {"setup": proposal.setup, "check": proposal.check} if proposal else {}
    return repository, kind, {name: value for name in _COMMANDS if (value := (found | given).get(name))}


def _with_commands(path: Path, commands: dict[str, str]) -> str:
    """The file's new text. Its other keys and its comments stay."""
    import tomlkit

    from tilldawn.board.cards import project_file

    old = path.read_text(encoding="utf-8-sig") if path.exists() else _HEADER
    document = tomlkit.parse(old)
    if path.exists() and all(document.get(name) == commands.get(name) for name in _COMMANDS):
        return path.read_bytes().decode()
    for name in _COMMANDS:
        if name in commands:
            document[name] = commands[name]
        else:
            document.pop(name, None)
    text = tomlkit.dumps(document)
    project_file.parse(text.encode(errors="surrogateescape"), str(path))
    return text


def _try(root: Path, commands: dict[str, str], as_json: bool) -> list[dict[str, str]]:
    if not as_json:
        say("Trying them in the sandbox, on a fresh checkout. This takes as long as they do.")
    found = diagnose({"rehearse": commands | {"repo": str(root), "as_project_file": True}})["findings"]
    # If no trial took place, another finding says why.
    findings = [each for each in found if each["name"] in _TRIAL] or found
    if not as_json:
        print_findings(findings)
    return list(findings)


async def _is_committed(repository: "Repository") -> bool:
    from tilldawn.board.cards import project_file

    return await project_file.uncommitted_warning(repository, await repository.base(None)) is None


async def _commit(repository: "Repository") -> bool:
    from tilldawn.git.process import GitError

    git, root = repository.git, repository.root
    if not await _is_committed(repository):
        try:
            await git.run(root, "add", "--", PROJECT_FILE)
            message, config = "Set the defaults for tilldawn's cards", await repository.write_config()
            await git.run(root, "commit", "-q", "-m", message, "--only", "--", PROJECT_FILE, config=config)
        except GitError as error:
            raise UserError(
                "commit_failed", f"{PROJECT_FILE} is written, but not committed: {error}"
            ) from None
    return True


def _say_next_step(path: Path, is_written: bool, is_committed: bool, has_check: bool) -> None:
    if not has_check:
        warn("There is no check, so nothing will test the cards' work. Give one with --check.")
    if is_written:
        say(f"Wrote {'and committed ' * is_committed}{path}.")
    if is_committed:
        say('Add a card with `tilldawn add "TASK"`.')
    else:
        say("Cards use it once it is committed: commit it, or run `tilldawn init --no-try --commit`.")
