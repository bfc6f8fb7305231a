"""Drives the loops that call GitHub on the simulated clock."""

from sqlalchemy import func, select

from tests.support.github.server import AnswerLost, Refused
from tilldawn.board.review.pull_requests import PullRequest
from tilldawn.core.clock import MINUTE
from tilldawn.triggers.issues.records import IssueTrigger

LOOPS = {"pull_requests": PullRequest.table, "issues": IssueTrigger.table}


def holders(db, table=PullRequest.table):
    return [row.holder for row in db.execute(table.select()) if row.holder]


def later(night, seconds, loops=LOOPS):
    """Lets time pass, and then the server do all that is due, which takes real time."""
    night.pass_time(seconds, stride=seconds)
    for name in loops:
        catch_up(night, name, LOOPS[name])


def catch_up(night, loop, table):
    soonest = select(func.min(table.c.due_at))
    while (due := night.read(lambda db: db.scalar(soonest))) is not None and due <= night.clock.now():
        night.make_a_pass(loop)
        night.do(night.journal.until(lambda db: not holders(db, table), 0.1))


def opened(night, repo, **fields):
    card = night.add(repo=str(repo), pr=True, **fields)
    later(night, MINUTE)
    return night.card(card)


def refuse(request):
    raise Refused(401, "Bad credentials")


def lose_the_answer(request):
    raise AnswerLost
