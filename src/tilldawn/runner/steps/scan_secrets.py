"""Looks for secrets in a card's own change. Its other commits are never merged or pushed."""

import asyncio
import re
from collections.abc import AsyncIterator
from functools import cache
from itertools import islice
from typing import Any, Literal

from pydantic import Field

from tilldawn.core.fingerprints import key_of
from tilldawn.git.process import lines
from tilldawn.git.review.change import Change
from tilldawn.git.worktree import Worktree
from tilldawn.protocol.jobs import StepResult, Text
from tilldawn.runner.context import JobContext
from tilldawn.runner.steps.commit import CommitResult
from tilldawn.runner.steps.step import Step
from tilldawn.runner.workspace.git_folder import GitFolder

MAX_FILE = 2 << 20
MAX_LISTED = 50
MAX_PER_FILE = 200
FILES_AT_ONCE = 50
_ANTHROPIC = ("Anthropic Key", re.compile(r"sk-ant-[a-z]{3,5}\d\d-[\w-]{20,}"))
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY.*?(-----END [A-Z ]+-----|\Z)", re.DOTALL)
# Those of detect-secrets that know one issuer's format. The others match ordinary code too often.
_DETECTORS = re.compile(r"AWS|Azure|Discord|GitHub|GitLab|Npm|OpenAI|PrivateKey|Pypi|SendGrid|Slack|Stripe")


class SecretsResult(StepResult):
    """Where secrets were found, and of which kinds. It never holds one."""

    kind: Literal["scan_secrets"] = "scan_secrets"
    commit: Text | None = None
    """The one that was scanned."""
    files: list[Text] = Field(default=[], max_length=MAX_LISTED)
    fingerprint: Text = ""
    """Changes with the set of secrets, and is too short to give one away."""
    kinds_found: list[Text] = Field(default=[], max_length=MAX_LISTED)


class ScanSecrets(Step):
    """Finds the job's own secrets, and keys that a scanner recognises, unless the base has them too."""

    kind: Literal["scan_secrets"] = "scan_secrets"

    def applies(self, context: JobContext) -> bool:
        commit = context.last(CommitResult)
        return commit.has_work and commit.head != context.last(SecretsResult).commit

    async def run(self, context: JobContext) -> SecretsResult:
        folder = context.folder
        assert isinstance(folder, GitFolder)
        change, own = await folder.own_change(context.last(CommitResult).head), context.committable_secrets()
        found: set[tuple[str, str, str]] = set()
        async for name, text in _added(folder.worktree, change):
            for secret, kind in islice(
                (await asyncio.to_thread(secrets_in, text, own)).items(), MAX_PER_FILE
            ):
                search = ("grep", "-qF", "-f", "-", change.since, "--")
                if (await folder.worktree.run(*search, stdin=lines([secret]), ok=(0, 1))).code:
                    found.add((name, kind, secret))
        return SecretsResult(
            commit=context.last(CommitResult).head,
            files=sorted({name for name, _, _ in found})[:MAX_LISTED],
            kinds_found=sorted({kind for _, kind, _ in found}),
            fingerprint=key_of(ascii(sorted(found)))[:4],
        )


async def _added(worktree: Worktree, change: Change) -> AsyncIterator[tuple[str, str]]:
    """Each new version of a file."""
    trees = (f"{change.commit}^{{tree}}", "--not", f"{change.since}^{{tree}}", "--")
    listed = await worktree.run("rev-list", "--objects", f"--filter=blob:limit={MAX_FILE}", *trees)
    named = [line.split(" ", 1) for line in listed.text.split("\n") if " " in line]
    for start in range(0, len(named), FILES_AT_ONCE):
        batch = named[start : start + FILES_AT_ONCE]
        data, offset = (
            (await worktree.run("cat-file", "--batch", stdin=lines(each[0] for each in batch))).out,
            0,
        )
        for _, name in batch:
            begin = data.index(b"\n", offset) + 1
            _, kind, size = data[offset:begin].split()
            offset = begin + int(size) + 1
            if kind == b"blob":
                yield name, data[begin:offset].decode(errors="replace")


def secrets_in(text: str, own: list[str]) -> dict[str, str]:
    """Each secret, with its kind."""
    found = {secret: "a value from a private file or variable" for secret in own if secret in text}
    for kind, pattern in (_ANTHROPIC, *_patterns()):
        for match in pattern.finditer(text):
            # Every private key has the same first line, so the next one tells them apart.
            rest = text[match.end() : match.end() + 200].split("\n")
            found[rest[1].strip() or match[0] if kind == "Private Key" and rest[1:] else match[0].strip()] = (
                kind
            )
    return found


def masked(text: str, own: list[str]) -> str:
    """Call it before the text is cut or wrapped, or part of a secret would be left."""
    text = _PRIVATE_KEY.sub("[secret]", text)
    for secret in sorted(secrets_in(text, own), key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return text


@cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors: dict[str, Any] = get_mapping_from_secret_type_to_class()
    return [
        (kind, pattern)
        for kind, detector in detectors.items()
        if _DETECTORS.match(detector.__name__)
        for pattern in detector().denylist
    ]
