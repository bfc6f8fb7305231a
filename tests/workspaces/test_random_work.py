"""After any work, the snapshot that was kept current by file events equals one made from scratch."""

import os
import random
import shutil

import pytest

from tests.support.repos import Repo
from tests.workspaces.harness import clone, needs_events, worktree
from tests.workspaces.reference_snapshot import reference_snapshot
from tilldawn.git.state.status import NO_FILE
from tilldawn.workspaces.snapshot import FACTS

pytestmark = needs_events

STEPS = 45
SEEDS = range(int(os.environ.get("SEEDS", 2)))
FOLDERS = ("", "src/", "src/deep/", "docs/", "new/er/", "build/", "with space/")
NAMES = ("a.txt", "b.txt", "c.log", "*.txt", "ü.txt", "-n")
FILES = {
    f"{folder}{name}": "".join(f"{folder}{name} {line}\n" for line in range(12))
    for folder in FOLDERS[:4]
    for name in NAMES[:2]
}


class RandomEditor:
    """Git may refuse any of these, as it would refuse a person."""

    def __init__(self, repo, seed):
        self.repo, self.random = repo, random.Random(seed)
        self.moves = [getattr(self, name) for name in dir(self) if name.startswith("do_")]
        self.moves += [self.do_edit, self.do_edit_again, self.do_add] * 4 + [self.do_commit] * 2

    def git(self, *args):
        return self.repo.git("-c", "core.editor=true", *args, check=False)

    def some_file(self):
        found = [
            path for path in sorted(self.repo.path.rglob("*")) if path.is_file() and not path.is_symlink()
        ]
        found = [path for path in found if not {".git", ".gitmodules", "lib"} & set(path.parts)]
        return self.random.choice(found) if found else self.do_add()

    def new_path(self):
        path = self.repo.path / (self.random.choice(FOLDERS) + self.random.choice(NAMES))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        return path

    def do_add(self):
        path = self.new_path()
        path.write_text("".join(f"{self.random.random()}\n" for _ in range(self.random.randrange(9))))
        return path

    def do_add_binary(self):
        self.new_path().write_bytes(b"\0" + self.random.randbytes(20))

    def do_link(self):
        self.new_path().symlink_to(self.repo.path.parent)

    def do_edit(self):
        path = self.some_file()
        if path.name != ".gitignore":
            lines = path.read_bytes().split(b"\n")
            lines[self.random.randrange(len(lines))] = b"%f" % self.random.random()
            path.write_bytes(b"\n".join(lines))

    def do_edit_again(self):
        """Or take the edit back, without telling git."""
        if changed := self.git("diff-index", "-z", "--name-only", "--diff-filter=M", "HEAD").split("\0")[:-1]:
            path = self.repo.path / (name := self.random.choice(changed))
            if path.is_file() and not path.is_symlink():
                old = self.git("show", f"{self.random.choice(('HEAD', 'HEAD', 'main'))}:{name}")
                path.write_bytes(os.fsencode(old + self.random.choice(("\n", "\nagain\n"))))

    def do_delete(self):
        self.some_file().unlink()

    def do_delete_folder(self):
        shutil.rmtree(self.repo.path / self.random.choice(FOLDERS[1:]), ignore_errors=True)

    def do_move_folder(self):
        old, new = (self.repo.path / name for name in self.random.sample(("docs", "new", "build"), 2))
        if old.exists() and not new.exists():
            old.rename(new)

    def do_rename(self):
        new = self.new_path()
        self.git("mv", "--", self.some_file(), new)

    def do_ignore(self):
        self.repo.write({".gitignore": self.random.choice(("build/\n", "*.log\n", "new\n", ""))})

    def do_stage(self):
        self.git("add", "-f", "--", self.some_file())

    def do_commit(self):
        self.git("add", "-A")
        self.git("commit", "-m", "Work")

    def do_stash(self):
        self.git("stash", self.random.choice(("push", "pop")))

    def do_switch(self):
        self.git("switch", self.random.choice(("main", "topic", "other", "--detach")))

    def do_branch(self):
        self.git("switch", "-C", self.random.choice(("topic", "other", "a/b/c")))

    def do_rebase(self):
        self.do_commit()
        self.git(self.random.choice(("rebase", "merge")), self.random.choice(("main", "other")))

    def do_abort(self):
        self.git("rebase", "--abort")
        self.git("merge", "--abort")

    def do_pack_refs(self):
        self.git("pack-refs", "--all")


def sparse(repo):
    tree = worktree(repo, "topic")
    tree.git("sparse-checkout", "set", "src")
    return tree


def with_submodule(repo):
    repo.git(
        "-c", "protocol.file.allow=always", "submodule", "add", Repo.create(repo.path.parent / "x"), "lib"
    )
    repo.commit({})
    return repo


def detached(repo):
    repo.git("switch", "--detach")
    return repo


def tracking(repo):
    return clone(repo, "clone")


def linked(repo):
    return worktree(repo, "topic")


def unborn(repo):
    return Repo.create(repo.path.parent / "empty", {})


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("shape", [linked, tracking, sparse, with_submodule, detached, unborn])
@pytest.mark.slow
def test_the_incremental_snapshot_equals_one_from_scratch(harness, tmp_path, shape, seed):
    main = Repo.create(tmp_path / "shop", FILES)
    repo = shape(main)
    worker, key = RandomEditor(repo, f"{shape.__name__} {seed}"), harness.follow(repo)
    harness.settle()

    def move_the_base():
        main.commit({worker.random.choice(list(FILES)): f"{worker.random.random()}\n"})
        repo.git("fetch", "--all")

    def edit_the_submodule():
        Repo(repo.path / "lib").write({"README.md": f"{worker.random.random()}\n"})

    def commit_in_the_submodule():
        Repo(repo.path / "lib").commit({"README.md": f"{worker.random.random()}\n"})

    worker.moves += [move_the_base] * 2 if shape in (linked, tracking, sparse) else []
    worker.moves += [edit_the_submodule, commit_in_the_submodule] * 2 if shape is with_submodule else []
    done = []
    for _ in range(STEPS):
        for move in worker.random.choices(worker.moves, k=worker.random.choice((1, 1, 2))):
            done.append(move.__name__)
            move()
        shown = harness.shown(key).model_dump(include={*FACTS, "unknown"})
        assert shown == reference_snapshot(repo), done
    assert harness.engine.stats().polled == 0
    assert any(call[1] == "status" and call[-1] not in ("--", NO_FILE) for call in harness.git.calls)

    shutil.rmtree(repo.path)
    assert harness.shown(key).unknown == FACTS
