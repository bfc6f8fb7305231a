from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from tilldawn.api.common import Caller, Core
from tilldawn.core.clock import format_duration, parse_duration
from tilldawn.core.errors import Invalid
from tilldawn.core.fields import Name
from tilldawn.reports.period import Period
from tilldawn.reports.report import MAX_LINES, Reporter
from tilldawn.reports.text import as_markdown
from tilldawn.reports.views import Report


class MarkdownResponse(PlainTextResponse):
    """Declares the Markdown media type in responses and in the OpenAPI description."""

    media_type = "text/markdown"


def routes(core: Core, reporter: Reporter) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["oversight"])

    def period_of(last: str) -> Period:
        try:
            seconds = parse_duration(last)
        except ValueError as error:
            raise Invalid("invalid", f"last: {error}") from None
        if seconds > (kept := core.settings.oversight.event_retention):
            raise Invalid("invalid", f"last: events are kept for only {format_duration(kept)}")
        return Period.last(seconds, core.clock.now())

    @router.get("/report")
    async def get_report(principal: Caller, last: Name | None = None) -> Report:
        """Covers the duration `last`, such as `7d`. By default, the latest shift or else 24 hours."""
        return await reporter.report(principal, period_of(last) if last else await reporter.usual_period())

    @router.get("/report.md", response_class=MarkdownResponse)
    async def get_report_as_markdown(principal: Caller, last: Name | None = None) -> str:
        return as_markdown((await get_report(principal, last)).model_dump(mode="json"), MAX_LINES)

    return router
