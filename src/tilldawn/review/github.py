"""GitHub, through the `gh` program and its login."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from tilldawn.board.review.pull_requests import ForgeState, PrState
from tilldawn.core.text import tail
from tilldawn.git.process import spawn

TIMEOUT = 60
_QUIET = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1", "CLICOLOR_FORCE": "0"}
_STATES: dict[str, PrState] = {"OPEN": "open", "MERGED": "merged", "CLOSED": "closed"}


class GitHubError(Exception):
    """`gh` failed. The message is its stderr, if it printed any."""


class _Listed(BaseModel, defer_build=True):
    number: int
    url: str = Field(pattern=r"^https?://\S+$")
    state: Literal["OPEN", "MERGED", "CLOSED"]
    is_draft: bool = Field(alias="isDraft")
    head: str = Field(alias="headRefOid")
    is_from_fork: bool = Field(alias="isCrossRepository")


@dataclass(frozen=True)
class GitHub:
    """Finds and opens the pull requests of one repository."""

    program: str
    folder: Path
    env: Mapping[str, str]
    address: str | None
    """`HOST/OWNER/NAME`, or None to leave it to `gh`."""

    async def newest(self, branch: str) -> ForgeState | None:
        """The branch's open pull request, or else its last."""
        fields = ",".join(field.alias or name for name, field in _Listed.model_fields.items())
        printed = await self._run("list", f"--head={branch}", "--state=all", f"--json={fields}")
        try:
            listed = TypeAdapter(list[_Listed]).validate_json(printed)
        except ValidationError:
            raise GitHubError(f"gh printed no list of pull requests: {tail(printed)[:200]}") from None
        # Anyone can give a fork's branch the same name.
        if not (ours := [each for each in listed if not each.is_from_fork]):
            return None
        found = max(ours, key=lambda each: (each.state == "OPEN", each.number))
        state = _STATES[found.state]
        return ForgeState(found.url, "draft" if state == "open" and found.is_draft else state, found.head)

    async def open_draft(self, branch: str, base: str, title: str, body: str) -> str:
        """Returns its URL."""
        options = (f"--head={branch}", f"--base={base}", f"--title={title}", "--body-file=-")
        url = tail(await self._run("create", "--draft", *options, stdin=body)).rpartition("\n")[2]
        if not url.startswith(("https://", "http://")):
            raise GitHubError(f"gh printed no URL: {url[:200]}")
        return url

    async def _run(self, verb: str, *args: str, stdin: str = "") -> str:
        argv = [self.program, "pr", verb, *args, *([f"--repo={self.address}"] if self.address else [])]
        try:
            done = await spawn(argv, stdin.encode(), {**self.env, **_QUIET}, TIMEOUT, self.folder)
        except TimeoutError:
            raise GitHubError(f"gh pr {verb} did not finish within {TIMEOUT} s.") from None
        except OSError as error:
            hint = "Install the GitHub CLI, or set `gh` under [review]."
            raise GitHubError(f"{self.program} cannot be started: {error.strerror}. {hint}") from None
        if done.code:
            raise GitHubError(tail(done.error) or f"gh pr {verb} exited with status {done.code}.")
        return done.out.decode(errors="replace")
