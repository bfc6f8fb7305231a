from fastapi import APIRouter

from tilldawn.api.common import Asker, Core, Page
from tilldawn.fields import Model
from tilldawn.oversight.doctor import TEST_MESSAGE, Doctor
from tilldawn.oversight.findings import Diagnosis, Finding
from tilldawn.oversight.rehearsal import Rehearsal, rehearse


class Examination(Model):
    notify: bool = False
    """Send a test message to each channel."""
    rehearse: Rehearsal | None = None


async def diagnose(core: Core, doctor: Doctor, asked: Examination) -> Diagnosis:
    rehearsed = await rehearse(doctor.machine, core.intake, asked.rehearse) if asked.rehearse else []
    return Diagnosis.of([*await doctor.examine(TEST_MESSAGE if asked.notify else None), *rehearsed])


def routes(core: Core, doctor: Doctor) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["oversight"])

    @router.post("/doctor")
    async def run_doctor(asker: Asker, body: Examination | None = None) -> Diagnosis:
        asker.require_owner("examine the server's machine")
        await core.intake.reload()
        return await diagnose(core, doctor, body or Examination())

    @router.get("/cautions")
    async def list_cautions(asker: Asker) -> Page[Finding]:
        """What to know before a shift."""
        asker.require_owner("examine the server's machine")
        await core.intake.reload()
        return Page(items=await core.journal.read(doctor.cautions), next=None)

    return router
