"""What the loopback GitHub holds for its one repository, acme/shop, and how it answers."""

import itertools
import re
from datetime import UTC, datetime

from tests.support.github.server import Refused, route

WEB = "https://github.example/acme/shop"
PERMISSIONS = {"owner": "admin", "maintainer": "write", "triager": "read", "stranger": "read"}


def user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def public(record):
    return {name: value for name, value in record.items() if not name.startswith("_")}


class Site:
    """Fields whose names begin with `_` are not sent."""

    def __init__(self, remote, now):
        self.remote, self.now = remote, now
        self.issues, self.pulls = {}, []
        self.comments, self.reviews, self.line_comments = [], [], []
        self.check_runs, self.statuses, self.logs = [], [], {}
        self._ids, self._numbers = itertools.count(1000), itertools.count(1)

    def stamp(self):
        return datetime.fromtimestamp(self.now(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def tip(self, branch):
        return self.remote.git("rev-parse", "-q", "--verify", f"refs/heads/{branch}", check=False)

    def written(self, by, text, **more):
        times = dict.fromkeys(("created_at", "updated_at"), self.stamp())
        return {"id": next(self._ids), "user": user(by), "body": text, **times, **more}

    def comment(self, number, text, by="maintainer"):
        self.comments.append(self.written(by, text, _on=number))
        if number in self.issues:
            self.issues[number]["updated_at"] = self.stamp()
        return self.comments[-1]

    def _issue(self, number):
        if int(number) not in self.issues:
            raise Refused(410, "This issue was deleted")
        return self.issues[int(number)]

    def _pull(self, number):
        return next(pull for pull in self.pulls if pull["number"] == int(number))

    def _shown(self, pull):
        head = {"ref": pull["_head"], "sha": pull.get("_sha") or self.tip(pull["_head"])}
        base = {"ref": pull["_base"], "sha": "0" * 40, "repo": {"id": 1}}
        return public(pull) | {"head": head | {"repo": {"id": pull.get("_repo", 1)}}, "base": base}

    @route("GET", "/collaborators/{username}/permission")
    def _permission(self, request, login):
        if login not in PERMISSIONS:
            raise Refused(404, f"{login} is not a user")
        return {"permission": PERMISSIONS[login]}

    @route("GET", "/issues")
    def _list_issues(self, request):
        wanted = {"name": request.query["labels"].lower()}
        found = [public(each) for each in self.issues.values() if each["state"] == request.query["state"]]
        return [each for each in found if wanted in [{"name": n["name"].lower()} for n in each["labels"]]]

    @route("GET", "/issues/{issue_number}")
    def _get_issue(self, request, number):
        return public(self._issue(number))

    @route("GET", "/issues/{issue_number}/events")
    def _events(self, request, number):
        return self._issue(number)["_events"]

    @route("GET", "/issues/{issue_number}/comments")
    def _list_comments(self, request, number):
        return [public(each) for each in self.comments if each["_on"] == int(number)]

    @route("POST", "/issues/{issue_number}/comments")
    def _add_comment(self, request, number):
        if self._issue(number).get("locked"):
            raise Refused(403, "Unable to create comment because issue is locked.")
        return public(self.comment(int(number), request.body["body"], by="owner"))

    @route("PATCH", "/issues/comments/{comment_id}")
    def _edit_comment(self, request, comment_id):
        for comment in self.comments:
            if comment["id"] == int(comment_id):
                comment |= {"body": request.body["body"], "updated_at": self.stamp()}
                return public(comment)
        raise Refused(404, "Not Found")

    @route("GET", "/pulls")
    def _list_pulls(self, request):
        assert request.query["state"] == "all"
        return [self._shown(pull) for pull in self.pulls if f"acme:{pull['_head']}" == request.query["head"]]

    @route("POST", "/pulls")
    def _open_pull(self, request):
        asked, number = request.body, next(self._numbers)
        is_double = any(pull["_head"] == asked["head"] and pull["state"] == "open" for pull in self.pulls)
        if (
            is_double
            or len(asked["body"]) > 65536
            or not (self.tip(asked["head"]) and self.tip(asked["base"]))
        ):
            raise Refused(422, "Validation Failed")
        pull = {name: asked[name] for name in ("title", "body", "draft")}
        pull |= {"number": number, "node_id": f"PR_{number}", "html_url": f"{WEB}/pull/{number}"}
        pull |= {"state": "open", "merged_at": None, "_head": asked["head"], "_base": asked["base"]}
        self.pulls.append(pull)
        return self._shown(pull)

    @route("GET", "/pulls/{pull_number}")
    def _get_pull(self, request, number):
        shown = self._shown(pull := self._pull(number))
        merged = self.remote.git(
            "merge-tree", "--write-tree", pull["_base"], shown["head"]["sha"], check=False
        )
        return shown | {"mergeable": "CONFLICT" not in merged if pull["state"] == "open" else None}

    @route("PATCH", "/pulls/{pull_number}")
    def _edit_pull(self, request, number):
        self._pull(number).update(request.body)
        return self._shown(self._pull(number))

    @route("GET", "/pulls/{pull_number}/reviews")
    def _list_reviews(self, request, number):
        return [public(each) for each in self.reviews if each["_on"] == int(number)]

    @route("GET", "/pulls/{pull_number}/comments")
    def _list_line_comments(self, request, number):
        return [public(each) for each in self.line_comments if each["_on"] == int(number)]

    @route("GET", "/commits/{ref}/check-runs")
    def _list_check_runs(self, request, commit):
        latest = {run["name"]: run for run in self.check_runs if run["head_sha"] == commit}
        return {"total_count": len(latest), "check_runs": [*latest.values()]}

    @route("GET", "/commits/{ref}/status")
    def _combined_status(self, request, commit):
        latest = {each["context"]: public(each) for each in self.statuses if each["_sha"] == commit}
        return {"total_count": len(latest), "statuses": [*latest.values()]}

    @route("GET", "/actions/jobs/{job_id}/logs")
    def _log(self, request, job):
        if int(job) not in self.logs:
            raise Refused(410, "Server Error")
        return f"https://logs.example/{job}"

    # The roots of GraphQL.

    def repository(self, info, owner, name, **_):
        def issue(info, number):
            revisions = self.issues[number]["_revisions"]
            edits = revisions[::-1] if len(revisions) > 1 else []
            return {
                "body": self.issues[number]["body"] or "",
                "lastEditedAt": edits[0]["editedAt"] if edits else None,
                "userContentEdits": lambda info, first: {"nodes": edits[:first]},
            }

        assert (owner, name) == ("acme", "shop")
        return {"issue": issue}

    def markPullRequestReadyForReview(self, info, **arguments):  # noqa: N802
        return self._set_draft(arguments["input"], False)

    def convertPullRequestToDraft(self, info, **arguments):  # noqa: N802
        return self._set_draft(arguments["input"], True)

    def _set_draft(self, given, is_draft):
        self._pull(re.fullmatch(r"PR_(\d+)", given["pullRequestId"])[1])["draft"] = is_draft
        return {"pullRequest": {"isDraft": is_draft}}
