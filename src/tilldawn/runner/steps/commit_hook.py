"""Runs the base's `commit-msg` hook on the messages of the commits that are about to land."""

import shlex
import tempfile
from pathlib import Path, PurePath
from typing import Literal

from pydantic import Field

from tilldawn.core.text import tail
from tilldawn.protocol.jobs import MAX_TEXT, CommitHook, StepResult, Text
from tilldawn.protocol.messages import Outcome
from tilldawn.runner.context import JobContext
from tilldawn.runner.steps.step import Step
from tilldawn.runner.workspace.git_folder import GitFolder

COMMAND = '. "$TMPDIR/commit-msg.sh"'
"""The same for every message, so that the job can list it among the commands that are always sandboxed."""
# The files are copied inside the sandbox, where a link that the checkout holds can do no harm.
_SCRIPT = """from="$TMPDIR/{own}/hooks" to={folder}
[ -z "$to" ] || {{ mkdir -p "$to"; cp -Rn "$from/." "$to"; }}
exec "${{to:-$from}}/commit-msg" "$TMPDIR/{own}/COMMIT_EDITMSG"
"""


class HookResult(StepResult):
    """The messages as the hook has left them, or the first one that it rejected."""

    kind: Literal["commit_hook"] = "commit_hook"
    messages: dict[int, Text] = Field(default={}, max_length=1000)
    rejected: int | None = None
    output: Text = ""


class RunCommitHook(Step):
    """The hook sees the base's files, so no card can change the rules for its own message."""

    kind: Literal["commit_hook"] = "commit_hook"
    hook: CommitHook
    base: str
    messages: dict[int, str]
    """By card."""

    async def run(self, context: JobContext) -> HookResult:
        folder = context.folder
        assert isinstance(folder, GitFolder)
        await context.once("swapped for hook", lambda: folder.swap_in(self.base))
        result = await context.tidied("hook", self._run_all(context), folder.swap_back)
        if result.rejected is not None:
            context.end(Outcome.FINISHED)
        return result

    async def _run_all(self, context: JobContext) -> HookResult:
        messages = {}
        for card, message in self.messages.items():
            name = f"hook-{card}"
            own = context.recall(name) or context.note(name, self._write_files(context.temp, message))
            done = await context.shell(name, COMMAND, heading=f"commit-msg hook for card {card}")
            if not done.unless_interrupted("hook").exit.ok:
                return HookResult(rejected=card, output=tail(done.output) or f"It {done.how}.")
            file = context.temp / own / "COMMIT_EDITMSG"
            if file.resolve() == file and file.is_file() and file.stat().st_size <= MAX_TEXT:
                messages[card] = file.read_text(encoding="utf-8", errors="replace").strip() or message
        return HookResult(messages=messages)

    def _write_files(self, temp: Path, message: str) -> str:
        """Returns the name of a new folder, since sandboxed code may have put links in the others."""
        own = Path(tempfile.mkdtemp(dir=temp))
        (own / "hooks").mkdir()
        for name, text in self.hook.files.items():
            (file := own / "hooks" / PurePath(name).name).write_text(text, encoding="utf-8")
            file.chmod(0o700)
        (own / "COMMIT_EDITMSG").write_text(f"{message}\n", encoding="utf-8")
        folder = shlex.quote(f"./{self.hook.folder}" if self.hook.folder else "")
        (own / "script").write_text(_SCRIPT.format(own=own.name, folder=folder), encoding="utf-8")
        (own / "script").replace(temp / "commit-msg.sh")
        return own.name
