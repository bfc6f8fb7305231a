"""A GitHub on a Unix socket, for the real `gh`. Requests and answers are checked against GitHub's schemas.

The `gh` at `GitHub.program` has a made-up token, and sends everything to that socket, whatever the host.
"""

import re
import shlex
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support import need
from tests.support.github import schemas
from tests.support.github.server import TOKEN, Api
from tests.support.github.site import WEB, Site, user
from tests.support.ports import serving
from tests.support.repos import Repo, add_remote


class GitHub(Site):
    """What people and CI do there. `repo` gets it as its remote `origin`."""

    def __init__(self, folder, repo, now=time.time):
        schemas.require()
        gh = need("gh")
        folder.mkdir()
        super().__init__(add_remote(repo, folder / "remote.git"), now)
        repo.git("remote", "set-url", "origin", f"{WEB}.git")
        repo.git("config", f"url.{self.remote}.insteadOf", f"{WEB}.git")
        self.folder, self.program, self._stack = folder, folder / "gh", ExitStack()
        socket = Path(self._stack.enter_context(TemporaryDirectory()), "api")  # its path has to be short
        self.api = self._stack.enter_context(serving(Api(socket, self)))
        (folder / "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {socket}\n')
        logins = (
            f"{host}:\n  user: owner\n  oauth_token: {TOKEN}\n" for host in ("github.com", "github.example")
        )
        (folder / "hosts.yml").write_text("".join(logins))
        env = {"HOME": folder, "GH_CONFIG_DIR": folder, "GH_NO_UPDATE_NOTIFIER": 1, "DO_NOT_TRACK": 1}
        command = shlex.join(["/usr/bin/env", "-i", *(f"{name}={value}" for name, value in env.items()), gh])
        self.program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        self.program.chmod(0o755)

    def close(self):
        self._stack.close()
        assert not self.api.problems, self.api.problems[0]

    def requests(self, pattern=""):
        return [request for request in self.api.requests if re.search(pattern, str(request))]

    def open_issue(self, title="Tea is missing", body="Add tea to the list.", **more):
        number = next(self._numbers)
        issue = {"number": number, "html_url": f"{WEB}/issues/{number}", "title": title, "body": body}
        issue |= {"state": "open", "labels": [], "user": user("stranger"), "updated_at": self.stamp()}
        revision = {"editedAt": self.stamp(), "diff": body}
        self.issues[number] = issue | {"_events": [], "_revisions": [revision], **more}
        return number

    def label(self, number, name="tilldawn", by="maintainer"):
        labels = [*self.issues[number]["labels"], {"name": name}]
        self._change(number, {"labels": labels}, "labeled", by, label={"name": name, "color": "ffffff"})
        return number

    def unlabel(self, number, name="tilldawn"):
        labels = [each for each in self.issues[number]["labels"] if each["name"] != name]
        self._change(number, {"labels": labels}, "unlabeled", label={"name": name, "color": "ffffff"})

    def edit_issue(self, number, title, body):
        issue = self.issues[number]
        issue["_revisions"].append({"editedAt": self.stamp(), "diff": body})
        rename = {"from": issue["title"], "to": title}
        self._change(number, {"title": title, "body": body}, "renamed", "stranger", rename=rename)

    def set_issue_state(self, number, state):
        self.issues[number] |= {"state": state, "updated_at": self.stamp()}

    def _change(self, number, fields, event, by="maintainer", **details):
        with self.api.lock:
            happened = {"id": next(self._ids), "event": event, "actor": user(by), "created_at": self.stamp()}
            self.issues[number]["_events"].append(happened | details)
            self.issues[number] |= fields | {"updated_at": self.stamp()}

    def comments_on(self, number):
        return [comment["body"] for comment in self.comments if comment["_on"] == number]

    def review(self, pull, text="", lines=(), state="COMMENTED", by="maintainer"):
        """`lines` holds a path, a line and a text for each comment."""
        with self.api.lock:
            review = {"id": next(self._ids), "user": user(by), "body": text, "state": state}
            review |= {"_on": pull["number"]} | ({} if state == "PENDING" else {"submitted_at": self.stamp()})
            self.reviews.append(review)
            for path, line, said in lines:
                place = {"path": path, "line": line, "pull_request_review_id": review["id"]}
                self.line_comments.append(self.written(by, said, _on=pull["number"], **place))
        return review

    def run_ci(self, pull, conclusion, name="tests", log=None):
        """A job of GitHub Actions on the pull request's head. Without a conclusion it is still running."""
        run = {"id": next(self._ids), "name": name, "head_sha": self.tip(pull["_head"])}
        run |= {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}
        if log is not None:
            self.logs[run["id"]] = log
        self.check_runs.append(run | {"app": {"slug": "github-actions"}})

    def set_status(self, pull, state, context, description):
        status = {"state": state, "context": context, "description": description}
        self.statuses.append(status | {"_sha": self.tip(pull["_head"]), "target_url": "https://ci.example/1"})

    def close_pull(self, pull):
        """From then on it no longer follows its branch."""
        pull |= {"state": "closed", "_sha": self.tip(pull["_head"])}

    def merge(self, pull):
        """Squashes it, deletes its branch, and closes the issues that its description names."""
        with self.api.lock:
            self.close_pull(pull)
            pull["merged_at"] = self.stamp()
            tree = self.remote.git("merge-tree", "--write-tree", "main", pull["_head"])
            squashed = self.remote.git("commit-tree", tree, "-p", "main", "-m", pull["title"])
            self.remote.git("update-ref", "refs/heads/main", squashed)
            self.remote.git("branch", "-D", pull["_head"])
            for number in re.findall(r"Closes #(\d+)", pull["body"]):
                self.set_issue_state(int(number), "closed")

    def add_from_fork(self, branch):
        fields = {"number": 99, "html_url": f"{WEB}/pull/99", "state": "closed", "merged_at": self.stamp()}
        self.pulls.append(fields | {"_head": branch, "_base": "main", "_sha": "f" * 40, "_repo": 2})

    def push_as_colleague(self, branch, files):
        clone = self.folder / f"clone-{next(self._ids)}"
        self.remote.git("clone", "-q", "-b", branch, ".", clone)
        commit = Repo(clone).commit(files)
        Repo(clone).git("push", "-q")
        return commit
