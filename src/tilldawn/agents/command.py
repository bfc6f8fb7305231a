"""A plain command: the prompt arrives on standard input, and the exit status is the verdict."""

from collections.abc import Mapping
from pathlib import Path

from tilldawn.agents.program import Launch, Program, Stream, Verdict, words


class CommandStream(Stream):
    def verdict(self, exit_code: int, now: float) -> Verdict:
        self.summary = words("\n".join(list(self.stdout)[-10:])) or None
        return super().verdict(exit_code, now)


class Command(Program):
    kind = "command"
    has_sandbox = False

    def arguments(self, launch: Launch) -> list[str]:
        return launch.settings.args

    def stream(self) -> Stream:
        return CommandStream()

    def skill_folders(self, folder: Path, env: Mapping[str, str]) -> list[Path]:
        return [folder / ".agents/skills", Path(env.get("HOME", "/")) / ".agents/skills"]
