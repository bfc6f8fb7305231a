from fastapi import APIRouter

from tilldawn.api.common import Caller, Page
from tilldawn.doctor.doctor import Doctor, DoctorRequest
from tilldawn.doctor.findings import Diagnosis, Finding


def routes(doctor: Doctor) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["oversight"])

    @router.post("/doctor")
    async def run_doctor(principal: Caller, body: DoctorRequest | None = None) -> Diagnosis:
        return await doctor.diagnose(principal, body or DoctorRequest())

    @router.get("/cautions")
    async def list_cautions(principal: Caller) -> Page[Finding]:
        """Warnings to read before starting a shift."""
        return Page(items=await doctor.cautions(principal), next=None)

    return router
