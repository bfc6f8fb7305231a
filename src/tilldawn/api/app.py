"""Builds the FastAPI application from its routers."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI

from tilldawn.api import problems
from tilldawn.api.common import Core
from tilldawn.api.middleware import AccessMiddleware


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds the middleware's authentication and errors, which FastAPI cannot see."""
        described = super().openapi()
        described["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        described["components"]["schemas"]["Problem"] = problems.Problem.model_json_schema()
        described["security"] = [{"token": []}]
        return described


def create_app(core: Core, routers: Iterable[APIRouter]) -> FastAPI:
    content = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    app = _App(
        title="tilldawn",
        version=version("tilldawn"),
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"description": "Refused", "content": content}},
        generate_unique_id_function=lambda route: route.name,
    )
    problems.install(app)
    app.add_middleware(AccessMiddleware, access=core.access, settings=core.settings)
    for router in routers:
        app.include_router(router)
    return app
