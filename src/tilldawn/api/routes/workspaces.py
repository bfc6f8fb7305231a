from typing import Annotated

from fastapi import APIRouter, Body, Response
from pydantic import Field

from tilldawn.api.common import DEFAULT_LIMIT, After, Caller, Limit, OneOrList, Page, PathId, page
from tilldawn.core.fields import MAX_LIST, Id, Model
from tilldawn.workspaces.records import Workspace
from tilldawn.workspaces.registry import NewWorkspace, Registry
from tilldawn.workspaces.store import Snapshots


class WorkspaceView(Model):
    """A workspace as the API lists it."""

    id: int
    path: str
    project: str
    runner: str
    card: int | None


class SnapshotsRequest(Model):
    """Which snapshots to return, and whether to read them again first."""

    ids: Annotated[list[Id], Field(max_length=MAX_LIST)] | None = None
    """By default, every workspace."""
    fresh: bool = False


def _view(workspace: Workspace) -> WorkspaceView:
    return WorkspaceView.model_validate(workspace, from_attributes=True)


def routes(registry: Registry) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["workspaces"])

    @router.post("/workspaces")
    async def add_workspaces(
        principal: Caller, body: Annotated[OneOrList[NewWorkspace], Body()]
    ) -> WorkspaceView | list[WorkspaceView]:
        added = [
            _view(each) for each in await registry.add(principal, body if isinstance(body, list) else [body])
        ]
        return added if isinstance(body, list) else added[0]

    @router.get("/workspaces")
    async def list_workspaces(
        principal: Caller, limit: Limit = DEFAULT_LIMIT, after: After = 0
    ) -> Page[WorkspaceView]:
        found = [workspace for workspace in await registry.visible(principal) if workspace.id > after]
        return page([_view(workspace) for workspace in found[: limit + 1]], limit)

    @router.delete("/workspaces/{workspace_id}")
    async def remove_workspace(principal: Caller, workspace_id: PathId) -> WorkspaceView:
        """Stops showing it. No file is touched."""
        return _view(await registry.remove(principal, workspace_id))

    @router.post("/snapshots", response_model=Snapshots)
    async def read_snapshots(principal: Caller, body: SnapshotsRequest | None = None) -> Response:
        """Answers from memory unless `fresh`. Changes follow on the stream, as `snapshot` notices."""
        body = body or SnapshotsRequest()
        return Response(
            await registry.snapshots(principal, body.ids, body.fresh), media_type="application/json"
        )

    return router
