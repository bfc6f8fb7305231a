from fastapi import APIRouter

from tilldawn.api.common import Caller, Core, Page
from tilldawn.core.fields import Model
from tilldawn.doctor.doctor import TEST_MESSAGE, Doctor
from tilldawn.doctor.dry_run import DryRun, dry_run
from tilldawn.doctor.findings import Diagnosis, Finding


class Examination(Model):
    notify: bool = False
    """Send a test message to each channel."""
    rehearse: DryRun | None = None


async def diagnose(core: Core, doctor: Doctor, asked: Examination) -> Diagnosis:
    rehearsed = await dry_run(doctor.runner, core.validator, asked.rehearse) if asked.rehearse else []
    return Diagnosis.of([*await doctor.examine(TEST_MESSAGE if asked.notify else None), *rehearsed])


def routes(core: Core, doctor: Doctor) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["oversight"])

    @router.post("/doctor")
    async def run_doctor(principal: Caller, body: Examination | None = None) -> Diagnosis:
        principal.require_owner("examine the server's machine")
        await core.validator.reload()
        return await diagnose(core, doctor, body or Examination())

    @router.get("/cautions")
    async def list_cautions(principal: Caller) -> Page[Finding]:
        """What to know before a shift."""
        principal.require_owner("examine the server's machine")
        await core.validator.reload()
        return Page(items=await core.journal.read(doctor.cautions), next=None)

    return router
