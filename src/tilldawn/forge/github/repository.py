"""The forge interface, for a repository on GitHub or GitHub Enterprise."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from tilldawn.forge.github import answers
from tilldawn.forge.github.answers import ApiComment, ApiIssue, ApiList, ApiObject, ApiPull, ApiUser
from tilldawn.forge.github.api import GitHubApi
from tilldawn.forge.interface import (
    CiCheck,
    CiState,
    ForgeComment,
    ForgeState,
    Issue,
    Labelling,
    Missing,
    PrState,
)

MAX_LOG = 1 << 20
MAX_REVISIONS = 100
"""GitHub keeps no more, and drops those after the first."""

_REVISIONS = """
query($owner: String!, $name: String!, $number: Int!, $revisions: Int!) {
  repository(owner: $owner, name: $name) {
    issue(number: $number) {
      body
      lastEditedAt
      userContentEdits(first: $revisions) { nodes { editedAt deletedAt diff } }
    }
  }
}"""
_SET_DRAFT = "mutation($id: ID!) { %s(input: {pullRequestId: $id}) { pullRequest { isDraft } } }"
# A run that was cancelled, or waits for a person's approval, has neither passed nor failed.
_CI_STATES: dict[str | None, CiState] = {
    **dict.fromkeys(("success", "neutral", "skipped"), "passed"),
    **dict.fromkeys(("failure", "error", "timed_out", "startup_failure"), "failed"),
}
_LOG_NOISE = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z |\x1b\[[0-9;?]*[A-Za-z]|[\0\r\x1b]", re.MULTILINE)


@dataclass(frozen=True)
class GitHub:
    """One repository. `forge/interface.py` says what each method does."""

    api: GitHubApi
    owner: str
    name: str

    @property
    def address(self) -> str:
        return f"{self.api.host}/{self.owner}/{self.name}"

    @property
    def _root(self) -> str:
        return f"repos/{self.owner}/{self.name}"

    async def can_write(self, login: str | None) -> bool:
        if login is None:
            return False
        path = f"{self._root}/collaborators/{quote(login, safe='')}/permission"
        try:
            return (await self.api.get(path, answers.ApiPermission)).permission in ("admin", "write")
        except Missing:
            return False

    async def open_issues(self, label: str) -> list[Issue]:
        query = {"labels": label, "state": "open", "sort": "created", "direction": "asc"}
        listed = await self.api.pages(f"{self._root}/issues", ApiList[ApiIssue], ApiList.items, **query)
        # By number, since an issue can move to the next page while the pages are read.
        return list({each.number: _issue(each) for each in listed if each.pull_request is None}.values())

    async def issue(self, number: int) -> Issue | None:
        try:
            found = await self.api.get(f"{self._root}/issues/{number}", ApiIssue)
        except Missing:
            return None
        return _issue(found) if found.number == number else None  # a moved one redirects

    async def last_labelling(self, issue: Issue, label: str) -> Labelling | None:
        path = f"{self._root}/issues/{issue.number}/events"
        title = issue.title
        for event in reversed(await self.api.pages(path, ApiList[answers.ApiEvent], ApiList.items)):
            if event.rename:
                title = event.rename.before
            elif event.event == "labeled" and event.label and event.label.name.lower() == label.lower():
                return Labelling(event.id, event.created_at.timestamp(), _person(event.actor), title)
        return None

    async def body_at(self, number: int, at: float) -> str | None:
        variables = {"owner": self.owner, "name": self.name, "number": number, "revisions": MAX_REVISIONS}
        found = await self.api.graphql(_REVISIONS, answers.ApiRevisions, **variables)
        # Times are in whole seconds, so an edit in the same second may have come afterwards.
        if found.edited_at is None or found.edited_at.timestamp() < at:
            return found.body
        if not 1 < len(found.revisions) < MAX_REVISIONS:
            return None
        *edits, original = sorted(found.revisions, key=lambda each: each.edited_at, reverse=True)
        revision = next((each for each in edits if each.edited_at.timestamp() < at), original)
        return None if revision.deleted_at else revision.diff

    async def comments(self, number: int) -> list[ForgeComment]:
        path = f"{self._root}/issues/{number}/comments"
        listed = await self.api.pages(path, ApiList[ApiComment], ApiList.items)
        return [_comment(each, "comment") for each in listed]

    async def add_comment(self, number: int, text: str) -> tuple[int, float]:
        path = f"{self._root}/issues/{number}/comments"
        added = await self.api.send("POST", path, {"body": text}, ApiComment)
        return added.id, added.updated_at.timestamp()

    async def edit_comment(self, comment: int, text: str) -> float:
        path = f"{self._root}/issues/comments/{comment}"
        return (await self.api.send("PATCH", path, {"body": text}, ApiComment)).updated_at.timestamp()

    async def newest_pull_request(self, branch: str) -> ForgeState | None:
        query = {"head": f"{self.owner}:{branch}", "state": "all"}
        listed = await self.api.pages(f"{self._root}/pulls", ApiList[ApiPull], ApiList.items, **query)
        ours = [each for each in listed if each.head.ref == branch and each.head.repo == each.base.repo]
        return _pull(max(ours, key=lambda each: (each.state == "open", each.number))) if ours else None

    async def pull_request(self, number: int) -> ForgeState:
        return _pull(await self.api.get(f"{self._root}/pulls/{number}", ApiPull))

    async def open_draft(self, branch: str, base: str, title: str, description: str) -> ForgeState:
        fields = {"head": branch, "base": base, "title": title, "body": description, "draft": True}
        return _pull(await self.api.send("POST", f"{self._root}/pulls", fields, ApiPull))

    async def describe(self, request: ForgeState, description: str) -> None:
        await self.api.send("PATCH", f"{self._root}/pulls/{request.number}", {"body": description}, ApiObject)

    async def set_draft(self, request: ForgeState, is_draft: bool) -> None:
        mutation = "convertPullRequestToDraft" if is_draft else "markPullRequestReadyForReview"
        await self.api.graphql(_SET_DRAFT % mutation, ApiObject, id=request.reference)

    async def review_comments(self, request: ForgeState) -> list[ForgeComment]:
        path = f"{self._root}/pulls/{request.number}"
        reviews = await self.api.pages(f"{path}/reviews", ApiList[answers.ApiReview], ApiList.items)
        found = await self.comments(request.number)
        found += [
            ForgeComment(each.id, "review", _person(each.user), each.body, each.submitted_at.timestamp())
            for each in reviews
            if each.submitted_at and each.state in ("COMMENTED", "CHANGES_REQUESTED")
        ]
        # Each comment on a line is part of a review. One that came after `reviews` is read next time.
        if sent := {each.id for each in reviews if each.state not in ("PENDING", "DISMISSED")}:
            on_lines = await self.api.pages(f"{path}/comments", ApiList[ApiComment], ApiList.items)
            found += [_comment(each, "line") for each in on_lines if each.pull_request_review_id in sent]
        return sorted((each for each in found if each.text.strip()), key=lambda each: each.at)

    async def checks(self, commit: str) -> list[CiCheck]:
        path = f"{self._root}/commits/{commit}"
        runs = await self.api.pages(f"{path}/check-runs", answers.ApiCheckRuns, lambda page: page.check_runs)
        statuses = await self.api.pages(f"{path}/status", answers.ApiStatuses, lambda page: page.statuses)
        return [*map(_check_run, sorted(runs, key=lambda run: run.id)), *map(_status, statuses)]

    async def log_tail(self, check: CiCheck) -> str:
        data = await self.api.download_tail(f"{self._root}/actions/jobs/{check.job}/logs", MAX_LOG)
        text = _LOG_NOISE.sub("", data.decode(errors="replace"))
        # The steps that clean up after a failure print more than the failure does.
        before, marker, after = text.rpartition("##[error]")
        return before + marker + after.partition("\n")[0] if marker else text


def _person(user: ApiUser | None) -> str | None:
    return user.login if user and user.type == "User" else None


def _issue(found: ApiIssue) -> Issue:
    labels = frozenset((each if isinstance(each, str) else each.name).lower() for each in found.labels)
    is_open = found.state == "open"
    return Issue(found.number, found.html_url, found.title, is_open, labels, found.updated_at.timestamp())


def _comment(found: ApiComment, kind: Literal["comment", "line"]) -> ForgeComment:
    place = ":".join(str(part) for part in (found.path, found.line or found.original_line) if part)
    at, edited_at = found.created_at.timestamp(), found.updated_at.timestamp()
    return ForgeComment(found.id, kind, _person(found.user), found.body, at, place or None, edited_at)


def _pull(found: ApiPull) -> ForgeState:
    state: PrState = "draft" if found.draft and found.state == "open" else found.state
    return ForgeState(
        number=found.number,
        url=found.html_url,
        state="merged" if found.merged_at else state,
        head=found.head.sha,
        base=found.base.ref,
        description=found.body.replace("\r\n", "\n"),
        has_conflicts=found.mergeable is False,
        reference=found.node_id,
    )


def _check_run(run: answers.ApiCheckRun) -> CiCheck:
    summary = "\n".join(filter(None, (run.output.title, run.output.summary, run.output.text)))
    job = run.id if run.app and run.app.slug == "github-actions" else None
    return CiCheck(run.name, _CI_STATES.get(run.conclusion, "pending"), summary, run.html_url or None, job)


def _status(status: answers.ApiStatus) -> CiCheck:
    state = _CI_STATES.get(status.state, "pending")
    return CiCheck(status.context, state, status.description, status.target_url or None)
