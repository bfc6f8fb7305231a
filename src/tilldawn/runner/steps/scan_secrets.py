"""Looks for secrets in a card's own change. Its other commits are never merged or pushed."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from functools import cache
from io import BytesIO
from itertools import islice
from tempfile import TemporaryFile
from typing import IO, Any, Literal

from pydantic import Field

from tilldawn.core.fingerprints import key_of
from tilldawn.git.lfs import LfsStore, Pointer
from tilldawn.git.process import lines
from tilldawn.git.review.change import Change
from tilldawn.git.worktree import Worktree
from tilldawn.protocol.jobs import StepResult, Text
from tilldawn.runner.context import JobContext
from tilldawn.runner.secret_forms import SecretSearch, forms_of
from tilldawn.runner.steps.commit import CommitResult
from tilldawn.runner.steps.step import Step
from tilldawn.runner.workspace.git_folder import GitFolder

MAX_FILE = 2 << 20
MAX_LISTED = 50
MAX_PER_FILE = 200
FILES_AT_ONCE = 50
_OWN = "a value from a private file or variable"
_ANTHROPIC = ("Anthropic Key", re.compile(r"sk-ant-[a-z]{3,5}\d\d-[\w-]{20,}"))
_BREAK = r"(?:\s|\\n)*"
"""What may stand between two characters of a value that was wrapped."""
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
        change = await folder.own_change(context.last(CommitResult).head)
        own = SecretSearch(context.committable_secrets())
        found: set[tuple[str, str, str]] = set()
        async for name, file in _added(folder.worktree, change):
            for secret, kind in islice((await _secrets_in_file(file, own)).items(), MAX_PER_FILE):
                search = ("grep", "-qF", "-f", "-", change.since, "--")
                forms = b"\n".join(map(os.fsencode, forms_of(secret) if kind == _OWN else [secret]))
                if (await folder.worktree.run(*search, stdin=forms, ok=(0, 1))).code:
                    found.add((name, kind, secret))
        return SecretsResult(
            commit=context.last(CommitResult).head,
            files=sorted({name for name, _, _ in found})[:MAX_LISTED],
            kinds_found=sorted({kind for _, kind, _ in found}),
            fingerprint=key_of(ascii(sorted(found)))[:4],
        )


async def _added(worktree: Worktree, change: Change) -> AsyncIterator[tuple[str, IO[bytes]]]:
    """Each new version of a file, and the LFS object that it points to."""
    trees = (f"{change.commit}^{{tree}}", "--not", f"{change.since}^{{tree}}", "--")
    only_small = (f"--filter=blob:limit={MAX_FILE}", "--filter-print-omitted")
    listed = (await worktree.run("rev-list", "--objects", *only_small, *trees)).text
    small, store = _names(listed), None
    async for name, data in _blobs(worktree, small):
        yield name, BytesIO(data)
        if pointer := Pointer.parse(data):
            store = store or await LfsStore.of(worktree.repository)
            if store.path(pointer.oid).is_file():  # otherwise the card has not brought it
                with store.path(pointer.oid).open("rb") as content:
                    yield name, content
    if re.search("^~", listed, re.MULTILINE):  # these are the large ones, without their names
        everything = _names((await worktree.run("rev-list", "--objects", *trees)).text)
        for blob in everything.keys() - small.keys():
            with TemporaryFile() as file:
                await worktree.run("cat-file", "blob", blob, stdout=file)
                yield everything[blob], file


def _names(listing: str) -> dict[str, str]:
    return dict(line.split(" ", 1) for line in listing.split("\n") if " " in line)


async def _blobs(worktree: Worktree, names: dict[str, str]) -> AsyncIterator[tuple[str, bytes]]:
    objects = list(names)
    for start in range(0, len(objects), FILES_AT_ONCE):
        batch = objects[start : start + FILES_AT_ONCE]
        data, offset = (await worktree.run("cat-file", "--batch", stdin=lines(batch))).out, 0
        for each in batch:
            begin = data.index(b"\n", offset) + 1
            _, kind, size = data[offset:begin].split()
            offset = begin + int(size) + 1
            if kind == b"blob":
                yield names[each], data[begin : offset - 1]


async def _secrets_in_file(file: IO[bytes], own: SecretSearch) -> dict[str, str]:
    """A large file is searched only for known values: in bulk data, key formats match by chance."""
    size, found = file.seek(0, os.SEEK_END), dict[str, str]()
    file.seek(0)
    if size < MAX_FILE:
        return await asyncio.to_thread(lambda: _secrets_in(file.read(), own))
    while (more := await asyncio.to_thread(own.find_in_next_chunk, file)) is not None:
        found |= dict.fromkeys(sorted(more), _OWN)
    return found


def secrets_in(text: str, own: list[str]) -> dict[str, str]:
    """Each secret, with its kind. One of `own` is given as it is, however the text encodes it."""
    return _secrets_in(text.encode(errors="replace"), SecretSearch(own))


def _secrets_in(data: bytes, own: SecretSearch) -> dict[str, str]:
    found, text = dict.fromkeys(sorted(own.find(data)), _OWN), data.decode(errors="replace")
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
    forms = {form for secret in secrets_in(text, own) for form in forms_of(secret)}
    for form in sorted(forms, key=len, reverse=True):
        text = re.sub(_BREAK.join(map(re.escape, "".join(form.split()))), "[secret]", text)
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
