"""Keeps an issue and its card in step: cancels the card, passes on answers, and updates the comment."""

from dataclasses import dataclass, replace
from pathlib import Path

from tilldawn.board.records import Card
from tilldawn.board.review.pull_requests import PullRequest
from tilldawn.board.states import CLOSED, State
from tilldawn.core.principal import SYSTEM
from tilldawn.forge.interface import Forge, Missing
from tilldawn.git.repository import Repository
from tilldawn.journal import Journal, Tx
from tilldawn.runner.machine import Machine
from tilldawn.triggers.issues import rules
from tilldawn.triggers.issues.comment import state_comment
from tilldawn.triggers.issues.records import IssueTrigger, TrackedIssue, new_marker

IN_FLIGHT = 15
"""Seconds for which a request that got no answer may still take effect. GitHub ends one after 10."""
MAX_REPLIES = 100_000


@dataclass
class IssueFollower:
    """Follows one issue during one poll. Only the holder of the trigger's claim writes its row."""

    journal: Journal
    forge: Forge
    trigger: IssueTrigger
    tracked: TrackedIssue
    machine: Machine

    async def follow(self) -> None:
        before = replace(self.tracked)
        card, text = await self._comment()
        if self.tracked.seen_at is None and card.state not in CLOSED and not self.tracked.is_resolved:
            await self._cancel_if_withdrawn(card)
            card, text = await self._comment()
        # The link to a pull request can be added after the question.
        if card.state == State.ASKING and (shown := self.tracked.comment_text) and text.startswith(shown):
            await self._pass_on_replies(card)
            card, text = await self._comment()
        if text != self.tracked.comment_text:
            try:
                await self._publish(text)
            except Missing:
                if await self.forge.issue(self.tracked.number):
                    raise
                self.tracked.comment_text = text  # there is no issue left to tell
        self.tracked.is_followed = card.state not in CLOSED or text != self.tracked.comment_text
        if self.tracked != before:
            await self._save()

    async def _comment(self) -> tuple[Card, str]:
        card = await self.journal.read(lambda db: Card.find(db, SYSTEM, self.tracked.card or 0))
        secrets: list[str] = []
        if card.state == State.ASKING:  # only a question is the agent's own text
            repository = await Repository.discover(self.machine.git, Path(str(card.repo)))
            secrets = await self.machine.never_published(repository)
        return card, await self.journal.read(lambda db: state_comment(db, card, secrets))

    async def _cancel_if_withdrawn(self, card: Card) -> None:
        """Asks for the issue itself, since a list that changes while its pages are read can skip one."""
        tracked = self.tracked
        issue = await self.forge.issue(tracked.number)
        if issue and issue.is_open and tracked.label in issue.labels:
            return
        request = await self.journal.read(lambda db: PullRequest.get(db, card.id))
        seen = await self.forge.newest_pull_request(card.branch) if request and card.branch else None
        tracked.is_resolved = "merged" in (seen and seen.state, request and request.state)
        if issue and issue.is_open:
            why = f"the label {tracked.label!r} was removed from {tracked.url}"
        else:
            why = f"{tracked.url} was {'closed' if issue else 'deleted or moved'}"
        await self.journal.write(lambda tx: rules.cancel(tx, tracked, why), self.trigger.principal)

    async def _pass_on_replies(self, card: Card) -> None:
        tracked, replies = self.tracked, []
        new = [
            comment
            for comment in await self.forge.comments(tracked.number)
            if comment.id > tracked.last_reply and comment.at >= (tracked.commented_at or 0)
        ]
        for comment in new:
            # The login that posts the state has write access too, also for another label's card.
            if not comment.text.startswith("<!-- tilldawn ") and await self.forge.can_write(comment.by):
                replies.append(f"{comment.by} answered on the issue:\n{comment.text}")
        if new:
            tracked.last_reply, text = max(each.id for each in new), "\n\n".join(replies)[:MAX_REPLIES]
            await self.journal.write(
                lambda tx: rules.answer(tx, self.trigger, card, tracked, text), self.trigger.principal
            )

    async def _publish(self, text: str) -> None:
        tracked, now = self.tracked, self.journal.clock.now
        if tracked.posting_at is not None:
            comments = await self.forge.comments(tracked.number)
            # Nobody knew the marker before it was posted, so the first comment with it is ours.
            ours = next((each for each in comments if tracked.marker in each.text), None)
            if ours and tracked.comment in (None, ours.id):
                tracked.comment = ours.id
                if ours.text == self._marked(text):  # a reply counts from when the question was shown
                    tracked.comment_text, tracked.commented_at, tracked.posting_at = (
                        text,
                        ours.edited_at,
                        None,
                    )
                    return
            if tracked.comment is None and 0 <= now() - tracked.posting_at < IN_FLIGHT:
                return
        if tracked.comment is not None:
            tracked.posting_at = now()
            if not await self._save():
                return
            try:
                tracked.commented_at = await self.forge.edit_comment(tracked.comment, self._marked(text))
            except Missing:
                tracked.comment, tracked.marker = None, new_marker()
        if tracked.comment is None:
            tracked.posting_at = now()
            if not await self._save():
                return
            posted = await self.forge.add_comment(tracked.number, self._marked(text))
            tracked.comment, tracked.commented_at = posted
        tracked.comment_text, tracked.posting_at = text, None

    def _marked(self, text: str) -> str:
        return f"<!-- tilldawn {self.tracked.marker} -->\n{text}"

    async def _save(self) -> bool:
        """Returns whether this server still holds the claim."""

        def save(tx: Tx) -> bool:
            if is_held := self.trigger.still_held(tx) is not None:
                self.tracked.save(tx.db)
            return is_held

        return await self.journal.write(save)
