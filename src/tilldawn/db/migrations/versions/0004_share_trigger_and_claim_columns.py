"""Share trigger and claim columns, and record where stored cards came from"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_RENAMED = {
    "watches": {"card": "template", "claim": "holder", "claimed_until": "held_until"},
    "channels": {"not_before": "held_until", "failures": "old_failures"},
}
_CARD_EVENTS = {"watch.polled": "watch", "schedule.made": "schedule", "schedule.made_up": "schedule"}


def upgrade() -> None:
    for table, names in _RENAMED.items():
        for old, new in names.items():
            op.execute(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
    _upgrade_triggers()
    _upgrade_channels()
    _rename_host_delays()
    _backfill_origins()


def _upgrade_triggers() -> None:
    op.add_column("watches", sa.Column("projects", sa.JSON(none_as_null=True)))
    json_array = "json_array" if op.get_bind().dialect.name == "sqlite" else "json_build_array"
    op.execute(f"UPDATE watches SET projects = {json_array}(project) WHERE limited")
    op.execute("ALTER TABLE watches DROP COLUMN limited")
    # Old claims were timed by a server's clock, new ones by the database's.
    op.execute("UPDATE watches SET holder = NULL, held_until = 0")
    op.execute(
        "ALTER TABLE schedules ADD COLUMN state TEXT DEFAULT 'active' NOT NULL "
        "CONSTRAINT schedules_known_state CHECK (state IN ('active', 'paused', 'ended'))"
    )
    op.execute("UPDATE schedules SET state = 'paused' WHERE next_at IS NULL")


def _upgrade_channels() -> None:
    op.add_column("channels", sa.Column("due_at", sa.Double()))
    op.add_column("channels", sa.Column("holder", sa.Text()))
    op.add_column("channels", sa.Column("failures", sa.Integer(), nullable=False, server_default="0"))
    op.execute("UPDATE channels SET due_at = held_until, held_until = 0, failures = old_failures")
    op.execute("ALTER TABLE channels DROP COLUMN old_failures")
    op.create_index("channels_by_due_at", "channels", ["due_at"])


def _rename_host_delays() -> None:
    op.create_table(
        "host_delays",
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("host", name="host_delays_pk"),
    )
    op.create_index("host_delays_by_until", "host_delays", ["until"])
    op.execute("INSERT INTO host_delays SELECT host, until FROM resting_hosts")
    op.drop_table("resting_hosts")


def _backfill_origins() -> None:
    """Retention may have deleted any one source, so all are read. Later sources are more exact."""
    db = op.get_bind()
    origins: dict[int, str] = {}
    for kind, table in (("watch", "watches"), ("schedule", "schedules")):
        by_name = (
            f"SELECT c.id, min(t.id) FROM cards c JOIN {table} t ON c.created_by = '{kind} ' || t.name "
            "AND c.project = t.project AND c.created_at >= t.created_at GROUP BY c.id HAVING count(*) = 1"
        )
        for query in (by_name, f"SELECT last_card, id FROM {table} WHERE last_card IS NOT NULL"):
            origins |= {card: f"{kind}:{trigger}" for card, trigger in db.execute(sa.text(query))}
    for card, watch in db.execute(sa.text("SELECT card, watch FROM polls WHERE card IS NOT NULL")):
        origins[card] = f"watch:{watch}"
    events = sa.table("events", sa.column("kind"), sa.column("card"), sa.column("data", sa.JSON))
    for event in db.execute(events.select().where(events.c.kind.in_(_CARD_EVENTS), events.c.card > 0)):
        kind = _CARD_EVENTS[event.kind]
        origins[event.card] = f"{kind}:{event.data[kind]}"
    # A card that an agent added inherits the origin of its author, which has a lower id.
    added = "SELECT id, added_by_card FROM cards WHERE added_by_card IS NOT NULL ORDER BY id"
    for card, author in db.execute(sa.text(added)):
        if author in origins:
            origins[card] = origins[author]
    if origins:
        rows = [{"id": card, "origin": origin} for card, origin in origins.items()]
        db.execute(sa.text("UPDATE cards SET origin = :origin WHERE id = :id"), rows)
