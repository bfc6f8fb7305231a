"""A plain command: the prompt arrives on standard input, and the exit status is the verdict."""

from collections.abc import Mapping
from pathlib import Path

from tilldawn.agents.adapter import Adapter, AgentExit, Invocation, OutputParser
from tilldawn.core.text import tail


class CommandParser(OutputParser):
    """Takes a plain command's last lines as its summary."""

    def classify(self, exit_code: int, now: float) -> AgentExit:
        self.summary = tail("\n".join(list(self.stdout)[-10:])) or None
        return super().classify(exit_code, now)


class Command(Adapter):
    """The adapter for plain commands."""

    kind = "command"
    is_sandboxed_whole = True

    def command(self, invocation: Invocation) -> tuple[list[str], dict[str, str]]:
        argv = [str(invocation.settings.program), *invocation.settings.args]
        return invocation.sandbox.run(argv) if invocation.sandbox else argv, {}

    def parser(self) -> OutputParser:
        return CommandParser()

    def skill_folders(self, folder: Path, env: Mapping[str, str]) -> list[Path]:
        return [folder / ".agents/skills", Path(env.get("HOME", "/")) / ".agents/skills"]
