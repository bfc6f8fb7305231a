import math

from hypothesis import given
from hypothesis import strategies as st

from tilldawn.workspaces.due_queue import Due, DueQueue

TIMES = st.integers(0, 20) | st.just(math.inf)


@given(st.lists(st.tuples(st.integers(1, 5), TIMES, st.booleans())))
def test_it_gives_out_just_what_is_due_though_it_is_told_only_of_turns_that_come_sooner(changes):
    dues = {}
    agenda = DueQueue(lambda subject: Due(dues[subject], dues[subject]))
    for now, (subject, due, is_looked_at) in enumerate(changes):
        is_sooner, dues[subject] = due < dues.get(subject, math.inf), due
        if is_sooner:
            agenda.plan(subject)
        if is_looked_at:
            expected, given_out = {each for each in dues if dues[each] <= now}, []
            while first := agenda.first(now):
                given_out.append(first)
                agenda.drop(first)
                dues[first] = math.inf
            assert sorted(given_out) == sorted(expected)
            assert now < agenda.next_due <= min(dues.values())


def test_of_those_that_are_due_the_lowest_rank_goes_first():
    turns = {"old": Due(1, 1), "urgent": Due(2, 2), "later": Due(9, -9)}
    agenda = DueQueue(turns.get)
    for subject in turns:
        agenda.plan(subject)
    assert agenda.first(5) == "old"

    turns["urgent"] = Due(2, -1)
    agenda.plan("urgent")
    assert (agenda.first(5), agenda.next_due) == ("urgent", 9)
