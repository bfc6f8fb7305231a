"""Submodules and Git LFS objects reach a remote runner, and what cannot is refused."""

import hashlib
import os
import subprocess
from pathlib import Path

import pytest

from tests.fleet.helpers import config, invite
from tests.support import eventually, need
from tests.support.repos import Repo

LFS_RULE = {".gitattributes": "*.bin filter=lfs -text\n"}


@pytest.fixture
def server(new_server):
    server = new_server(config()).start("--slots", 1)
    yield server
    assert "Traceback" not in server.log


@pytest.fixture
def box(server, start_runner):
    """Git LFS is installed there, but not in its git config."""
    box = start_runner("--invite", invite(server, "box"), env={"GIT_CONFIG_NOSYSTEM": "1"})
    yield box
    assert "Traceback" not in box.log


@pytest.fixture
def run(server):
    """Its cards come from a limited token, so they are sandboxed."""
    bot = server.client("bot", projects=["shop"])

    def run(repo, command, **fields):
        server.tie(repo)
        card = {"prompt": "Work", "repo": str(repo), "run": command, "on": ["box"]} | fields
        return server.settled(bot.post("/api/cards", card)["id"])

    return run


def use_lfs(repo, files):
    need("git-lfs")
    repo.git("lfs", "install", "--local")
    repo.commit(LFS_RULE | files)


def lfs_object(top, content):
    oid = hashlib.sha256(content.encode()).hexdigest()
    return Path(top, ".git/lfs/objects", oid[:2], oid[2:4], oid)


def add_submodule(repo, source, path, *options):
    allowed = ("-c", "protocol.file.allow=always")
    repo.git(*allowed, "submodule", "add", *options, f"file://{source}", path)
    repo.git(*allowed, "submodule", "update", "--init", "--recursive")
    repo.git("commit", "-m", "Add a submodule")


def mirror_of(box):
    [mirror] = box.home.glob("work/repos/*/")
    return mirror


def merge(server, card):
    server.cli("merge", card["id"], "--wait")
    [job] = server.until(card["id"], lambda found: found["state"] == "done")["merge_checks"]
    assert (job["runner"], job["outcome"]) == ("box", "finished")


def assert_refused(card, *texts):
    assert (card["state"], len(card["runs"]), card["head"]) == ("tripped", 1, None), card
    assert all(text in card["why"] for text in texts), card["why"]


def test_submodules_are_filled_for_runs_and_merge_checks(server, box, run, repo, tmp_path):
    inner = Repo.create(tmp_path / "inner")
    use_lfs(inner, {"data.bin": "large"})
    library = Repo.create(tmp_path / "library")
    # With this many objects, sending them all again would store them again, as a pack.
    library.commit({"version": "1"} | {f"many/{number}": os.urandom(500).hex() for number in range(120)})
    add_submodule(library, inner, "inner")
    add_submodule(repo, library, "vendor/library", "--depth=1")
    repo.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    repo.write({"vendor/.env": "A=1\n"})
    check = (
        "grep -x large vendor/library/inner/data.bin && test -e vendor/.env"
        " && { test ! -e newer || grep -x 2 vendor/library/version; }"
    )
    card = run(repo, "cp vendor/library/version copy", setup="git submodule update --init", check=check)
    assert card["state"] == "review", card["why"]
    assert repo.git("diff", "--name-only", "main", card["branch"]) == "copy"

    def stored():
        return {
            path for path in (mirror_of(box) / "vendor/library/.git/objects").rglob("*") if path.is_file()
        }

    first = stored()
    Repo(repo.path / "vendor/library").commit({"version": "2"})
    repo.commit({"newer": "with the library's next version"})
    merge(server, card)
    assert 0 < sum(path.stat().st_size for path in stored() - first) < 3000

    card = run(repo, "echo edited >> vendor/library/README.md")
    assert card["state"] == "asking" and "vendor/library/README.md" in card["why"]


def test_a_submodule_that_is_not_checked_out_stays_empty(box, run, repo, tmp_path):
    add_submodule(repo, Repo.create(tmp_path / "library"), "library")
    repo.git("submodule", "deinit", "library")
    assert run(repo, "test ! -e library/README.md && touch new")["state"] == "review"


def test_lfs_objects_travel_both_ways_and_only_once(server, box, run, repo):
    old = os.urandom(400_000).hex()
    use_lfs(repo, {"old.bin": "only in history"})
    not_in_lfs = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n"
    repo.commit({"old.bin": old, "empty.bin": "", "example.txt": not_in_lfs})
    work = (
        "rm old.bin && git restore old.bin && cp old.bin copy.txt && cp example.txt again.txt"
        " && printf draft > new.bin && git add . && git commit -m Add && printf final > new.bin"
        " && sed -i s/000/111/ again.txt"
    )
    card = run(
        repo, work, check="grep -x final new.bin && { test ! -e newer.bin || grep -x newer newer.bin; }"
    )
    assert card["state"] == "review", card["why"]
    assert repo.show(card["branch"], "copy.txt") == old
    assert repo.show(card["branch"], "new.bin").startswith("version https://git-lfs")
    assert [lfs_object(repo, text).read_text() for text in ("draft", "final")] == ["draft", "final"]
    assert not lfs_object(mirror_of(box), "only in history").exists()

    inode = lfs_object(mirror_of(box), old).stat().st_ino
    repo.commit({"newer.bin": "newer"})
    merge(server, card)
    assert (repo.path / "new.bin").read_text() == "final"
    assert lfs_object(mirror_of(box), old).stat().st_ino == inode


def test_clean_brings_back_the_lfs_objects_of_unsaved_work(server, box, repo):
    use_lfs(repo, {"old.bin": "old"})
    card = server.settled(
        server.add(run="grep -x old old.bin && printf new > new.bin", repo=repo, on=["box"])
    )
    assert lfs_object(repo, "new").read_text() == "new"
    Path(card["worktree"], "unsaved.bin").write_text("unsaved")
    server.cli("cancel", card["id"])
    server.cli("clean")
    eventually(lambda: not Path(card["worktree"]).exists())
    assert lfs_object(repo, "unsaved").read_text() == "unsaved"


def test_an_lfs_object_that_the_server_lacks_or_that_is_corrupt_stops_the_card(box, run, repo):
    use_lfs(repo, {"model.bin": "weights"})
    stored = lfs_object(repo, "weights")
    stored.unlink()
    assert_refused(run(repo, "touch new"), "model.bin", "git lfs fetch")

    stored.write_text("WEIGHTS")
    assert_refused(run(repo, "touch new"), stored.name, "git lfs fsck")
    assert not [path for path in mirror_of(box).glob(".git/lfs/**/*") if path.is_file()]

    stored.write_text("weights")
    assert run(repo, "grep -x weights model.bin && touch new")["state"] == "review"


def test_the_server_does_not_take_a_corrupt_lfs_object(server, box, repo):
    use_lfs(repo, {})
    stored = lfs_object("$(git rev-parse --git-common-dir)/..", "weights")
    work = f'printf weights > a.bin && touch -d 2020-01-01 a.bin && git add . && rm "{stored}"'
    card = server.settled(server.add(run=f'{work} && printf WEIGHTS > "{stored}"', repo=repo, on=["box"]))
    assert card["state"] == "tripped" and "does not match its pointer" in card["why"], card["why"]
    assert not lfs_object(repo, "weights").exists() and not repo.git("for-each-ref", "refs/tilldawn/runs")


def test_a_runner_without_git_lfs_says_so(server, start_runner, repo, tmp_path):
    use_lfs(repo, {"model.bin": "weights"})
    (programs := tmp_path / "bin").mkdir()
    for program in Path("/usr/bin").iterdir():
        if program.name != "git-lfs":
            (programs / program.name).symlink_to(program)
    start_runner("--invite", invite(server, "box"), env={"PATH": str(programs)})
    card = server.settled(server.add(run="touch new", repo=repo, on=["box"]))
    assert_refused(card, "no git-lfs", "--on local")


def test_git_crypt_is_refused_for_runs_and_merge_checks(server, box, run, repo):
    earlier = run(repo, "touch new", check="true")
    subprocess.run([need("git-crypt"), "init"], cwd=repo.path, check=True, capture_output=True)
    base = repo.commit({"deploy/.gitattributes": "*.key filter=git-crypt\n"})
    assert_refused(run(repo, "echo made-up > deploy/first.key"), "git-crypt", "--on local")

    server.cli("merge", earlier["id"])
    eventually(lambda: "--on local" in server.cli("show", earlier["id"]).stdout)
    assert repo.git("rev-parse", "main") == base


def test_a_filter_works_if_the_runner_has_it_too(server, box, repo):
    repo.commit({".gitattributes": "*.txt filter=upper\n*.md filter=unset\n# *.key filter=other\n"})
    for name in ("upper", "other"):
        repo.git("config", f"filter.{name}.clean", "tr a-z A-Z")
    fields = {"run": "echo text > new.txt", "repo": repo, "on": ["box"]}
    assert_refused(server.settled(server.add(**fields)), "filter upper")

    Path(box.env["HOME"]).mkdir(exist_ok=True)
    Path(box.env["HOME"], ".gitconfig").write_text('[filter "upper"]\nclean = tr a-z A-Z\n')
    assert repo.show(server.settled(server.add(**fields))["branch"], "new.txt") == "TEXT"
