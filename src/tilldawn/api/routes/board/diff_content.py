"""Whole files of a card's diff, for the page's images and unchanged lines."""

from typing import Literal

from fastapi import APIRouter, Response

from tilldawn.api.common import Caller, PathId
from tilldawn.core.errors import Conflict, NotFound
from tilldawn.core.fields import Line, Name
from tilldawn.review.candidate import Part, Take
from tilldawn.review.requests import ReviewDesk

BYTES = "application/octet-stream"
MAX_SIZE = 8 << 20


def routes(desk: ReviewDesk) -> APIRouter:
    router = APIRouter(tags=["page"])

    @router.get(
        "/api/cards/{card_id}/diff/content",
        response_class=Response,
        responses={200: {"content": {BYTES: {}}}},
    )
    async def get_content(
        principal: Caller,
        card_id: PathId,
        file: Line,
        side: Literal["old", "new"],
        commit: Name,
        take: Take | None = None,
        since_review: bool = False,
        resolution: bool = False,
    ) -> Response:
        """Only of a file that the diff lists. `commit` is that of the diff that the caller has."""
        part: Part = "resolution" if resolution else "since_review" if since_review else "all"
        diff = await desk.diff(principal, card_id, take, file, part)
        if diff.commit != commit:
            raise Conflict("changed_meanwhile", f"Card {card_id} now offers {diff.commit}. Review it again.")
        revision, path = (diff.since, diff.files[0].old_path or file) if side == "old" else (commit, file)
        repository = (await desk.candidate(principal, card_id, take)).repository
        if (content := await repository.committed_file(revision, path, MAX_SIZE)) is None:
            raise NotFound("unknown_file", f"The diff has no {side} version of {file!r}.")
        return Response(content, media_type=BYTES, headers={"X-Content-Type-Options": "nosniff"})

    return router
