"""GitHub as tests have it: a bare remote, and a stand-in for `gh`."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support import need
from tests.support.repos import Repo


def add_remote(repo, path):
    repo.git("clone", "-q", "--bare", ".", path)
    repo.git("remote", "add", "origin", path)
    repo.git("fetch", "-q", "origin")
    repo.git("branch", "-q", "--set-upstream-to", "origin/main")
    return Repo(path)


class GitHub:
    def __init__(self, folder, repo):
        folder.mkdir()
        self.folder, self.program = folder, folder / "gh"
        self.remote = add_remote(repo, folder / "remote.git")
        stand_in = [sys.executable, "-IS", str(Path(__file__).with_name("gh_stand_in.py")), str(folder)]
        self.program.write_text(f'#!/bin/sh\nexec {shlex.join(stand_in)} "$@"\n')
        self.program.chmod(0o755)
        (folder / "calls").touch()
        self._store([])
        self.fault("")

    @property
    def pulls(self):
        return json.loads((self.folder / "pulls.json").read_text())

    @property
    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]

    def fault(self, name):
        (self.folder / "fault").write_text(name)

    def end(self, url, state):
        """Merges or closes a pull request, which from then on no longer follows its branch."""
        pulls = self.pulls
        pull = next(pull for pull in pulls if pull["url"] == url)
        pull |= {"state": state, "headRefOid": self.remote.git("rev-parse", pull["head"])}
        if state == "MERGED":
            squashed = self.remote.git(
                "commit-tree", f"{pull['head']}^{{tree}}", "-p", "main", "-m", "Squash"
            )
            self.remote.git("update-ref", "refs/heads/main", squashed)
            self.remote.git("branch", "-D", pull["head"])
        self._store(pulls)

    def add_from_fork(self, branch):
        fields = {"number": 99, "url": "https://github.example/fork", "isCrossRepository": True}
        self._store([*self.pulls, {"head": branch, "state": "MERGED", "isDraft": False, **fields}])

    def push_as_colleague(self, branch, files):
        clone = self.folder / f"clone-{len(list(self.folder.iterdir()))}"
        self.remote.git("clone", "-q", "-b", branch, ".", clone)
        commit = Repo(clone).commit(files)
        Repo(clone).git("push", "-q")
        return commit

    def check_calls_against_the_real_help(self):
        """Each flag is one that the real program lists, with a value if and only if it takes one."""
        for call in {tuple(call) for call in self.calls}:
            takes = dict(re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)( \S)?", self._real(*call[:2], "--help")))
            for flag, equals, value in (argument.partition("=") for argument in call[2:]):
                assert bool(takes[flag]) == bool(equals), flag
                if flag == "--json":
                    assert set(value.split(",")) <= set(self._real(*call[:2], "--json").split())

    def _real(self, *args):
        """These answers need neither a login nor the network."""
        env = {"PATH": os.defpath, "HOME": str(self.folder), "GH_NO_UPDATE_NOTIFIER": "1"}
        done = subprocess.run([need("gh"), *args], env=env, capture_output=True, text=True)
        return done.stdout + done.stderr

    def _store(self, pulls):
        (self.folder / "stored").write_text(json.dumps(pulls))
        (self.folder / "stored").replace(self.folder / "pulls.json")
