"""The results of `tilldawn doctor`."""

from typing import Literal, Self

from tilldawn.core.fields import Model


class Finding(Model):
    """The result of one check."""

    name: str
    level: Literal["ok", "warning", "problem"]
    detail: str


class Diagnosis(Model):
    """The results of all checks."""

    ok: bool
    """No finding is a problem."""
    findings: list[Finding]

    @classmethod
    def of(cls, findings: list[Finding]) -> Self:
        return cls(ok=all(finding.level != "problem" for finding in findings), findings=findings)


def ok(name: str, detail: str) -> Finding:
    return Finding(name=name, level="ok", detail=detail)


def warning(name: str, detail: str) -> Finding:
    return Finding(name=name, level="warning", detail=detail)


def problem(name: str, detail: str) -> Finding:
    return Finding(name=name, level="problem", detail=detail)
