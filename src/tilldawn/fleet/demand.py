"""How much work waits for a machine, so that a scheduler can add some."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import Connection, func, select

from tilldawn.board.records import Card, KnownRunner
from tilldawn.board.scheduling.placement import Obstacle, Placement
from tilldawn.board.scheduling.queue import DUE_CARDS
from tilldawn.config import Settings
from tilldawn.core.principal import Principal
from tilldawn.db.tables.board import brief_cards, cards
from tilldawn.db.tables.review import merges
from tilldawn.fleet.members import all_pools

ANY_RUNNER = ""
_MERGING = brief_cards.where(cards.c.id.in_(select(merges.c.card)))


def waiting_by_label(db: Connection, principal: Principal, now: float, settings: Settings) -> dict[str, int]:
    """Counts what one more machine could start. A pool's labels are there even at 0, for the scheduler."""
    counts = Counter({ANY_RUNNER: 0} | {label: 0 for pool in all_pools(db) for label in pool.labels})
    for card, count in _waiting(db, principal, now, settings):
        for label in set(card.options.on) or {ANY_RUNNER}:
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
    db: Connection, principal: Principal, now: float, settings: Settings
) -> Iterator[tuple[Card, int]]:
    placement = Placement(db, now, settings)
    alike = DUE_CARDS.with_only_columns(func.min(cards.c.id), func.count()).group_by(cards.c.placement)
    for example, count in db.execute(alike.where(principal.filter(cards.c.project)), {"now": now}).all():
        card = Card.find(db, principal, example)
        # A hold is for one runner, but a new machine would most likely have the same account.
        place = placement.place(card, placement.runners.values())
        is_held = isinstance(place, Obstacle) and place.is_hold
        if not is_held and not isinstance(placement.place(card, [_new_runner(card)]), Obstacle):
            yield card, count
    for card in Card.fetch(db, _MERGING.where(principal.filter(cards.c.project))):
        place = placement.place_check(card, placement.runners.values())
        # The merge queue says why each card waits. It may be for a parent or a dirty checkout instead.
        if isinstance(place, Obstacle) and not place.is_halt and (card.why or "").endswith(place.why):
            yield card, 1


def _new_runner(card: Card) -> KnownRunner:
    return KnownRunner(name="", slots=1, labels=card.options.on, agents=[card.agent], presence="online")
