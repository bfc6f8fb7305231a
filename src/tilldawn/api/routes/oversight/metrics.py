from dataclasses import dataclass

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.registry import Collector

from tilldawn.api.common import Caller, Core


@dataclass
class _StaticCollector(Collector):
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def routes(core: Core) -> APIRouter:
    router = APIRouter(tags=["oversight"])

    @router.get("/metrics", response_class=PlainTextResponse)
    async def get_metrics(principal: Caller) -> PlainTextResponse:
        collector = _StaticCollector([metric for part in core.metrics for metric in await part(principal)])
        return PlainTextResponse(generate_latest(collector), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
