"""Reserve budgets and scope holds"""

import time
from datetime import date

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    db = op.get_bind()
    _add_columns()
    _record_spending(db)
    _scope_holds(db)
    _spell_out_shift_lengths(db)
    # The budget of a shift that is over had ended with it.
    op.execute(
        "UPDATE cards SET released_from = "
        "(SELECT id FROM shifts WHERE ended_at IS NOT NULL AND id = (SELECT max(id) FROM shifts))"
    )
    # More now decides where a card can run. A key of its own is right until the card is next saved.
    op.execute("UPDATE cards SET placement = 'card ' || CAST(id AS TEXT)")


def _add_columns() -> None:
    op.add_column("cards", sa.Column("released_from", sa.BigInteger()))
    op.add_column("cards", sa.Column("suspect_run", sa.BigInteger()))
    op.create_index("cards_by_suspect_run", "cards", ["suspect_run"])
    op.add_column("cards", sa.Column("check_cause", sa.Text()))
    op.add_column("runs", sa.Column("model", sa.Text()))
    flags = {"cards": ("check_repeated", "check_only"), "runs": ("is_estimate", "no_change")}
    for table, names in flags.items():
        for name in names:
            op.add_column(table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("runners", sa.Column("version", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("runners", sa.Column("options", sa.JSON(none_as_null=True)))


def _record_spending(db: sa.Connection) -> None:
    op.create_table(
        "reservations",
        sa.Column("run", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("usd", sa.Double()),
        sa.Column("tokens", sa.Double()),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], name="reservations_run_fk"),
        sa.PrimaryKeyConstraint("run", name="reservations_pk"),
    )
    spending = op.create_table(
        "spending",
        sa.Column("run", sa.BigInteger(), nullable=False),
        sa.Column("shift", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("day", sa.Text(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("usd", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], name="spending_run_fk"),
        sa.PrimaryKeyConstraint("run", "shift", "day", name="spending_pk"),
    )
    op.create_index("spending_by_shift", "spending", ["shift"])
    op.create_index("spending_by_day", "spending", ["day"])

    # A run across the edge of a shift counted in proportion, so old reports keep their totals.
    now, rows = time.time(), []
    shifts = db.execute(sa.text("SELECT id, started_at, ended_at FROM shifts")).all()
    used = "SELECT id, started_at, ended_at, tokens, cost_usd FROM runs WHERE tokens IS NOT NULL"
    for run, start, end, tokens, usd in db.execute(sa.text(used)).all():
        end = max(end or now, start + 1e-3)
        overlaps = {shift: min(end, until or end) - max(start, since) for shift, since, until in shifts}
        shares = {shift: overlap / (end - start) for shift, overlap in overlaps.items() if overlap > 0}
        for shift, share in (shares | {0: 1 - sum(shares.values())}).items():
            if share > 0:
                row = {"run": run, "shift": shift, "day": date.fromtimestamp(end).isoformat()}
                rows.append(row | {"tokens": round(tokens * share), "usd": (usd or 0) * share})
    op.bulk_insert(spending, rows)


def _scope_holds(db: sa.Connection) -> None:
    """A hold on every runner becomes one hold on each."""
    old = db.execute(sa.text("SELECT * FROM holds ORDER BY until")).mappings().all()
    runners = db.scalars(sa.text("SELECT name FROM runners")).all()
    op.drop_table("holds")
    holds = op.create_table(
        "holds",
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("runner", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("aliases", sa.JSON(), nullable=False),
        sa.Column("is_unexplained", sa.Boolean(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.Column("renewed_at", sa.Double(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.Column("strikes", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("agent", "runner", "model", name="holds_pk"),
    )
    scoped = {
        (hold["agent"], runner): {
            **hold,
            "runner": runner,
            "model": "",
            "aliases": [],
            "is_unexplained": False,
        }
        for hold in old
        for runner in (runners if hold["runner"] == "*" else [hold["runner"]])
    }
    op.bulk_insert(holds, list(scoped.values()))


def _spell_out_shift_lengths(db: sa.Connection) -> None:
    """A bare number meant seconds. Now it may be a time of day."""
    schedules = sa.table("schedules", sa.column("id"), sa.column("shift", sa.JSON(none_as_null=True)))
    for schedule, shift in db.execute(sa.select(schedules).where(schedules.c.shift.is_not(None))).all():
        if isinstance(until := shift["until"], str) and until.strip().replace(".", "").isdecimal():
            spelt = shift | {"until": f"{until.strip()}s"}
            db.execute(schedules.update().where(schedules.c.id == schedule).values(shift=spelt))
