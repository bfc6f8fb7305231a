"""The follow-ups for which an agent is interrupted. They are in the job's memo, which a restart keeps."""

from contextlib import suppress

from tilldawn.protocol.messages import Steer
from tilldawn.runner.commands import JobCommands

_RECEIVED, _TURNS = "urgent follow-ups", "turns"


def receive(job: JobCommands, message: Steer) -> None:
    known = job.recall(_RECEIVED) or {}
    with suppress(OSError):  # on a full disk they are still known until a restart
        job.note(_RECEIVED, known | {str(number): text for number, text in message.follow_ups})


def heard(job: JobCommands) -> int:
    """The number of the last one that the agent was given."""
    return int(max(job.recall(_TURNS) or [0]))


def is_pending(job: JobCommands) -> bool:
    return any(int(number) > heard(job) for number in job.recall(_RECEIVED) or ())


def take(job: JobCommands, turn: int) -> list[str]:
    """All that the agent has been given once this turn of its session starts. The first turn is 0."""
    received = map(int, job.recall(_RECEIVED) or ())
    if turn == len(job.recall(_TURNS) or ()):
        job.note(_TURNS, [*(job.recall(_TURNS) or ()), max(received, default=0)])
    return up_to(job, job.recall(_TURNS)[turn])


def up_to(job: JobCommands, last: int) -> list[str]:
    received = sorted((int(number), text) for number, text in (job.recall(_RECEIVED) or {}).items())
    return [f"Follow-up:\n{text}" for number, text in received if number <= last]
