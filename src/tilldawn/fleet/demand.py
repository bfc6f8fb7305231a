"""How much work waits for a machine, so that a scheduler can add some."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import Connection, func, select

from tilldawn.board.records import Card, KnownRunner
from tilldawn.board.scheduling.placement import Obstacle, Placement
from tilldawn.board.scheduling.queue import DUE_CARDS
from tilldawn.config import Settings
from tilldawn.core.principal import Principal
from tilldawn.db.tables.board import brief_cards, cards
from tilldawn.db.tables.fleet import members
from tilldawn.db.tables.review import merges
from tilldawn.fleet.members import all_pools

ANY_RUNNER = ""
_MERGING = brief_cards.where(cards.c.id.in_(select(merges.c.card)))
_IN_POOLS = select(members.c.name).where(members.c.pool.is_not(None))

Place = Callable[[Card, list[KnownRunner]], KnownRunner | Obstacle]


def waiting_by_label(db: Connection, principal: Principal, now: float, settings: Settings) -> dict[str, int]:
    """Counts what one more machine could start. A pool's labels are there even at 0, for the scheduler."""
    counts = Counter({ANY_RUNNER: 0} | {label: 0 for pool in all_pools(db) for label in pool.labels})
    placement = Placement(db, now, settings)
    machines = _pool_machines(db, placement)
    for card, count, place in _waiting(db, principal, now, placement):
        # A card that no new machine would take must not count: a scheduler would start them without end.
        if not (card.repo or card.options.on):
            continue
        for label in set(card.options.on) or {ANY_RUNNER}:
            known = [each for each in machines if label in (ANY_RUNNER, *each.labels)]
            if not isinstance(place(card, known or [_able_runner(card)]), Obstacle):
                counts[label] += count
    return dict(sorted(counts.items()))


def as_metric(counts: dict[str, int]) -> Metric:
    family = GaugeMetricFamily(
        "tilldawn_cards_waiting", "Cards that wait only for a runner.", labels=["label"]
    )
    for label, count in counts.items():
        family.add_metric([label], count)
    return family


def _waiting(
    db: Connection, principal: Principal, now: float, placement: Placement
) -> Iterator[tuple[Card, int, Place]]:
    """Each card stands for a number of like ones, and comes with the rule that places it."""
    alike = DUE_CARDS.with_only_columns(func.min(cards.c.id), func.count()).group_by(cards.c.placement)
    for example, count in db.execute(alike.where(principal.filter(cards.c.project)), {"now": now}).all():
        card = Card.find(db, principal, example)
        # A hold is for one runner, but a new machine would most likely have the same account.
        place = placement.place(card, placement.runners.values())
        if not (isinstance(place, Obstacle) and place.is_hold):
            yield card, count, placement.place
    for card in Card.fetch(db, _MERGING.where(principal.filter(cards.c.project))):
        place = placement.place_check(card, placement.runners.values())
        # The merge queue says why each card waits. It may be for a parent or a dirty checkout instead.
        if isinstance(place, Obstacle) and not place.is_halt and (card.why or "").endswith(place.why):
            yield card, 1, placement.place_check


def _pool_machines(db: Connection, placement: Placement) -> list[KnownRunner]:
    """An idle copy of each kind of machine that the pools have online. The next one will be like them."""
    names = set(db.scalars(_IN_POOLS))
    online = (each for each in placement.runners.values() if each.presence == "online" and each.slots)
    kinds = {repr((e.labels, e.agents, e.version, e.options)): e for e in online if e.name in names}
    return [replace(each, name="", draining=False, kind=None) for each in kinds.values()]


def _able_runner(card: Card) -> KnownRunner:
    return KnownRunner(name="", slots=1, labels=card.options.on, agents=[card.agent], presence="online")
