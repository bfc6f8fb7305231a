from fastapi import APIRouter

from tilldawn.api.common import Caller, Core, Page
from tilldawn.core.fields import Model
from tilldawn.doctor.doctor import TEST_MESSAGE, Doctor
from tilldawn.doctor.dry_run import DryRun, dry_run
from tilldawn.doctor.findings import Diagnosis, Finding


class DoctorRequest(Model):
    """The optional checks for the doctor to run."""

    notify: bool = False
    """Send a test message to each channel."""
    rehearse: DryRun | None = None


async def diagnose(core: Core, doctor: Doctor, request: DoctorRequest) -> Diagnosis:
    dry_run_findings = (
        await dry_run(doctor.runner, core.validator, request.rehearse) if request.rehearse else []
    )
    return Diagnosis.of([*await doctor.examine(TEST_MESSAGE if request.notify else None), *dry_run_findings])


def routes(core: Core, doctor: Doctor) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["oversight"])

    @router.post("/doctor")
    async def run_doctor(principal: Caller, body: DoctorRequest | None = None) -> Diagnosis:
        principal.require_owner("examine the server's machine")
        await core.validator.reload()
        return await diagnose(core, doctor, body or DoctorRequest())

    @router.get("/cautions")
    async def list_cautions(principal: Caller) -> Page[Finding]:
        """Warnings to read before starting a shift."""
        principal.require_owner("examine the server's machine")
        await core.validator.reload()
        return Page(items=await core.journal.read(doctor.cautions), next=None)

    return router
