"""A runner's copies of repositories. A mirror's checkout holds only private files and submodules' mirrors."""

import asyncio
import hashlib
import os
import secrets
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from tilldawn.core.errors import Invalid
from tilldawn.core.home import Home
from tilldawn.git import bundle, lfs, removal
from tilldawn.git.process import Git, GitError, as_text
from tilldawn.git.repository import Repository
from tilldawn.git.review import pins
from tilldawn.protocol.jobs import Job, Source
from tilldawn.relay.channel.channel import Channel
from tilldawn.relay.channel.stream import Stream
from tilldawn.runner.remote import filters, lfs_transfer, wire
from tilldawn.runner.remote.bundles import Bundles
from tilldawn.runner.remote.server_connection import ServerConnection

NEWEST_REFS = 200
_OWN_KINDS = ("given", "parents", "handed-in", "heads")
# With these, every other file in the checkout counts as listed in `.worktreeinclude`, and no submodule does.
_MARKERS = {".gitignore": b"*\n", ".worktreeinclude": b"*\n!*/\n!/.gitignore\n!/.worktreeinclude\n"}


def server_branch_ref(folder: str) -> str:
    """Where the card's branch stands on the server, as far as this runner knows."""
    return f"refs/tilldawn/given/{folder}"


def base_ref(folder: str) -> str:
    """Where the card's base stood on the server when its latest run began."""
    return f"refs/remotes/server/{folder}"


def _parent_ref(folder: str, card: int) -> str:
    return f"refs/tilldawn/parents/{folder}/{card}"


def _handed_in_ref(folder: str) -> str:
    return f"refs/tilldawn/handed-in/{folder}"


class Mirrors:
    """Keeps this runner's copies of the server's repositories, and transfers commits to and fro."""

    def __init__(self, home: Home, git: Git, connection: ServerConnection, bundles: Bundles) -> None:
        self._home, self._git, self._connection, self._bundles = home, git, connection, bundles
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def path_of(self, repo: str) -> Path:
        name = f"{Path(repo).name[:40]}-{hashlib.sha256(repo.encode()).hexdigest()[:12]}"
        return self._home.work / "repos" / name

    def localize_job(self, job: Job) -> Job:
        """Points a job at the mirror. Commits made to its branch elsewhere are merged in, like a parent's."""
        if (source := job.workspace.source) is None:
            return job
        folder = job.workspace.folder
        here = {
            "repo": str(self.path_of(source.repo)),
            "merges": [server_branch_ref(folder), *source.merges],
            "replaces": _handed_in_ref(folder),
            "parents": [
                each.model_copy(update={"ref": _parent_ref(folder, each.card)}) for each in source.parents
            ],
            "inputs": source.inputs.model_copy(update={"branches": [base_ref(folder)]}),
        }
        workspace = job.workspace.model_copy(update={"source": source.model_copy(update=here)})
        return job.model_copy(update={"workspace": workspace})

    def repository(self, root: str | Path) -> Repository:
        return Repository(self._git, Path(root), Path(root) / ".git")

    async def fetch(self, job: Job, source: Source) -> None:
        """Downloads the commits and files that a job starts from."""
        mirror, branch = self.repository(source.repo), f"refs/heads/{source.branch}"
        tip_ref = server_branch_ref(job.workspace.folder)
        async with self._locks[source.repo]:
            answer = await self._connection.ask("manifest", wire.JobRef(run=job.run))
            manifest = wire.Manifest.model_validate_json(answer)
            await self._prepare(mirror, manifest)
            checked_out = list({manifest.tip, *source.merges, *manifest.parents} - {tip_ref})
            wanted = list({source.base_commit, manifest.base, *checked_out})
            await self._download(mirror, whole := wire.RepositoryRef(run=job.run), wanted)
            await self._prepare_checkout(mirror, whole, manifest, checked_out)
            # Submodules are filled only for a sandbox.
            for index, entry in enumerate(manifest.submodules if job.sandbox.is_wanted else ()):
                await self._fetch_submodule(mirror, wire.RepositoryRef(run=job.run, submodule=index), entry)
            refs = {tip_ref: manifest.tip, base_ref(job.workspace.folder): manifest.base}
            for parent, tip in zip(source.parents, manifest.parents, strict=False):
                refs[_parent_ref(job.workspace.folder, parent.card)] = tip
            refs["refs/tilldawn/newest"] = manifest.base  # stays when all folders are gone
            await mirror.set_refs(refs | ({} if await mirror.resolve(branch) else {branch: manifest.tip}))

    async def upload_commits(self, job: Job, source: Source, head: str) -> None:
        had = [
            source.base_commit,
            *source.merges,
            *(parent.ref or parent.commit for parent in source.parents),
        ]

        async def exchange(stream: Stream) -> None:
            await self._bundles.send(stream, self.repository(source.repo), [head], had)
            stream.end()
            await wire.read_all(stream)

        await self._connection.call("commits", wire.CommitUpload(run=job.run, head=head), exchange)
        await self.repository(source.repo).set_refs({_handed_in_ref(job.workspace.folder): head})

    async def serve_lfs(self, channel: Channel, stream: Stream) -> None:
        """Sends the LFS objects that the server asks for after it has received their commits."""
        mirror = self.repository(self.path_of(wire.MirrorRef.model_validate_json(stream.argument).repo))
        oids = await lfs_transfer.read_request(stream)
        with wire.reported_as("git_failed", GitError, OSError):
            await lfs_transfer.send(stream, await lfs.LfsStore.of(mirror), oids)

    async def delete_refs(self, repo: str, folder: str, *others: str) -> None:
        """Deletes the refs that `fetch` made for a folder, and `others`."""
        mirror = self.repository(repo)
        own = [ref for ref in (await pins.by_folder(mirror))[folder] if ref.split("/")[2] in _OWN_KINDS]
        await mirror.delete_refs([*own, base_ref(folder), *others])

    async def remove_unused(self, since: float, is_needed: Callable[[str], bool]) -> None:
        """Removes the mirrors that have no worktree. Each fetch renews the time of its mirror's folder."""
        repos = self._home.work / "repos"
        for root in [each for each in repos.glob("*") if (each / ".git").is_dir()]:
            async with self._locks[str(root)]:
                is_used = is_needed(str(root)) or any(root.glob(".git/worktrees/*"))
                if not is_used and root.stat().st_mtime < since:
                    # In one step, so that a crash leaves no part of a repository under that name.
                    root.rename(repos / f".removing-{secrets.token_hex(8)}")
        for trash in repos.glob(".removing-*"):
            await removal.erase(trash)

    async def _fetch_submodule(
        self, parent: Repository, ref: wire.RepositoryRef, entry: wire.SubmoduleEntry
    ) -> None:
        """Its mirror lies where the user's checkout of it does, so a worktree is filled in the same way."""
        mirror = self.repository(parent.root / entry.path)
        mirror.root.mkdir(parents=True, exist_ok=True)
        await self._init(mirror, entry.commits[0])
        self._write_git_files(mirror, entry)
        await self._download(mirror, ref, entry.commits)
        await mirror.set_refs({f"refs/tilldawn/held/{commit}": commit for commit in entry.commits})
        try:
            await self._prepare_checkout(mirror, ref, entry, entry.commits)
        except Invalid as error:
            raise Invalid(error.code, f"Submodule {entry.path}: {error.detail}") from None

    async def _prepare_checkout(
        self,
        mirror: Repository,
        ref: wire.RepositoryRef,
        settings: wire.RepositorySettings,
        commits: list[str],
    ) -> None:
        """Makes sure that these commits give the same files here as on the server."""
        used = await filters.in_use(mirror, commits)
        await filters.require(mirror, used.intersection(settings.filters) - {"lfs"})
        if "lfs" not in used:
            return
        await filters.enable_lfs(mirror)
        store, files = await lfs.LfsStore.of(mirror), dict[lfs.Pointer, str]()
        for commit in commits:
            files |= await lfs.checked_out(mirror, commit)
        if store.lacking(files):
            await self._connection.call(
                "lfs", ref, lambda stream: lfs_transfer.receive(stream, store, store.lacking(files))
            )
        if names := sorted(as_text(files[pointer]) for pointer in store.lacking(files)):
            more = f" and {len(names) - 3} more" if len(names) > 3 else ""
            raise Invalid(
                filters.UNSUPPORTED,
                f"The server lacks the Git LFS objects of {', '.join(names[:3])}{more}. "
                "Run `git lfs fetch --all` in the repository there, and try again.",
            )

    async def _download(self, mirror: Repository, ref: wire.RepositoryRef, wanted: list[str]) -> None:
        if len(await bundle.present(mirror, wanted)) == len(wanted):
            return
        newest = (f"--count={NEWEST_REFS}", "--sort=-committerdate", "--format=%(objectname)")
        had = (await self._git.run(mirror.root, "for-each-ref", *newest)).text.split()
        request = wire.BundleRequest(run=ref.run, submodule=ref.submodule, had=had)
        await self._connection.call(
            "bundle", request, lambda stream: self._bundles.receive(stream, mirror, wanted)
        )

    async def _prepare(self, mirror: Repository, manifest: wire.Manifest) -> None:
        root = mirror.root
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        async with self._git.repository_lock(mirror.common_dir):
            # The markers are written last, so a repository without them may be incomplete.
            if not (root / ".worktreeinclude").exists():
                await self._init(mirror, manifest.tip)
            known = await mirror.write_config()
            for key in [key for key, value in manifest.identity.items() if known[key] != value]:
                await self._git.run(root, "config", "--", key, manifest.identity[key])
        self._write_git_files(mirror, manifest)
        # The mirror of what is no longer a submodule would hide the private files in its folder.
        for folder in {folder for name in manifest.private for folder in Path(name).parents[:-1]}:
            shutil.rmtree(root / folder / ".git", ignore_errors=True)
        for name in set(await mirror.included_files()) - manifest.private.keys():
            (root / name).unlink()
        for name, file in manifest.private.items():
            self._write_atomically(root / name, file.data, file.mode)
        for name, data in _MARKERS.items():
            self._write_atomically(root / name, data, 0o600)

    async def _init(self, mirror: Repository, commit: str) -> None:
        hashes = "sha1" if len(commit) == 40 else "sha256"
        await self._git.run(mirror.root, "init", "-q", "--template=", f"--object-format={hashes}")

    def _write_git_files(self, mirror: Repository, settings: wire.RepositorySettings) -> None:
        # Attributes that the server no longer has must not stay in force.
        for name, data in ({"info/attributes": b""} | settings.git_files).items():
            self._write_atomically(mirror.common_dir / name, data, 0o600)

    def _write_atomically(self, path: Path, data: bytes, mode: int) -> None:
        """Other runs may be reading the file."""
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=self._home.work / "repos")
        with open(descriptor, "wb") as file:
            file.write(data)
        os.chmod(draft, mode)
        os.replace(draft, path)
