"""The board's tables. `board/records.py` says what the columns mean."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from tilldawn.db.tables import metadata, reference, required, serial

_OPEN = text("ended_at IS NULL")

cards = Table(
    "cards",
    metadata,
    serial(),
    required("project", Text),
    Column("key", Text),
    required("title", Text),
    required("agent", Text),
    required("placement", Text),
    required("confined", Boolean),
    required("priority", Integer),
    required("state", Text),
    Column("why", Text),
    Column("not_before", Double),
    required("created_at", Double),
    required("created_by", Text),
    required("moved_at", Double),
    Column("added_by_card", BigInteger, index=True),
    required("tag", Text),
    Column("repo", Text),
    Column("base", Text),
    Column("base_commit", Text),
    Column("branch", Text),
    Column("head", Text),
    Column("absorb", Text),
    Column("runner", Text),
    Column("worktree", Text),
    Column("git_dir", Text),
    Column("pr_url", Text),
    Column("pr_state", Text),
    Column("run", BigInteger),
    required("has_parents", Boolean),
    required("has_attachments", Boolean),
    required("has_work", Boolean),
    Column("summary", Text),
    Column("feedback", Text),
    required("said", Integer),
    required("heard", Integer),
    Column("conversation", Text),
    required("conversation_tokens", BigInteger),
    required("conversation_cost", Double),
    required("starts", Integer),
    required("failures", Integer),
    required("trips", Integer),
    required("resets", Integer),
    required("revivals", Integer),
    required("idle_revivals", Integer),
    required("transients", Integer),
    required("losses", Integer),
    required("streak", Integer),
    Column("cause", Text),
    Column("error", Text),
    Column("probation", Text),
    required("follows_probe", Boolean),
    required("edited", Boolean),
    required("failed_probes", Integer),
    required("next_probe_at", Double),
    required("skips", JSON),
    required("recipe", JSON),
    # Last, because SQLite reads through a long value to reach the columns behind it.
    required("prompt", Text),
    UniqueConstraint("project", "key"),
    Index(None, "project", "cause"),
    Index(None, "state", "not_before"),
    CheckConstraint(
        "state IN ('draft', 'ready', 'starting', 'running', 'review', 'done', 'asking', 'tripped', "
        "'paused', 'cancelled')",
        name="known_state",
    ),
    CheckConstraint("state NOT IN ('starting', 'running') OR run IS NOT NULL", name="live_has_run"),
)
Index("cards_queue", cards.c.state, cards.c.priority.desc(), cards.c.id)

dependencies = Table(
    "dependencies",
    metadata,
    reference("card", "cards", primary_key=True),
    reference("parent", "cards", primary_key=True, index=True),
)

follow_ups = Table(
    "follow_ups",
    metadata,
    reference("card", "cards", primary_key=True),
    Column("number", Integer, primary_key=True),
    required("text", Text),
)

attachments = Table(
    "attachments",
    metadata,
    reference("card", "cards", primary_key=True),
    Column("name", Text, primary_key=True),
    required("text", Text),
)

runs = Table(
    "runs",
    metadata,
    serial(),
    reference("card", "cards", index=True),
    required("project", Text),
    required("agent", Text),
    required("runner", Text),
    required("started_at", Double, index=True),
    Column("agent_started_at", Double),
    Column("ended_at", Double, index=True),
    required("seconds", Double),
    required("working", Boolean),
    Column("outcome", Text),
    Column("exit_code", Integer),
    required("failure", Boolean),
    Column("cause", Text),
    required("changed", Boolean),
    Column("passed", Boolean),
    Column("head", Text),
    Column("tokens", BigInteger),
    Column("cost_usd", Double),
    required("said", Integer),
    Column("stop", Text),
    Column("token_digest", Text),
    Column("declared", Text),
    Column("question", Text),
    Column("error", Text),
    Index("runs_one_open", "card", unique=True, sqlite_where=_OPEN, postgresql_where=_OPEN),
    CheckConstraint("(ended_at IS NULL) = (outcome IS NULL)", name="ended_has_outcome"),
)

scores = Table(
    "scores",
    metadata,
    serial(),
    reference("card", "cards", index=True),
    reference("run", "runs", nullable=True),
    required("at", Double),
    required("command", Text),
    Column("commit", Text),
    Column("value", Double),
    Column("error", Text),
)

causes = Table(
    "causes",
    metadata,
    Column("project", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    required("text", Text),
    required("longest_failure", Double),
    reference("probe", "cards", nullable=True),
    required("failed_probes", Integer),
    required("next_probe_at", Double),
    required("skips", JSON),
)

holds = Table(
    "holds",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("runner", Text, primary_key=True),
    required("kind", Text),
    required("reason", Text),
    required("since", Double),
    required("renewed_at", Double),
    required("until", Double),
    required("strikes", Integer),
)

halts = Table(
    "halts",
    metadata,
    Column("name", Text, primary_key=True),
    required("reason", Text),
)

runners = Table(
    "runners",
    metadata,
    Column("name", Text, primary_key=True),
    required("slots", Integer),
    required("labels", JSON),
    required("agents", JSON),
    required("presence", Text),
    required("draining", Boolean),
    Column("kind", Text),
    Column("server", Text),
    Column("lease_until", Double),
)

shifts = Table(
    "shifts",
    metadata,
    serial(),
    required("started_at", Double),
    required("started_by", Text),
    required("deadline", Double),
    Column("budget_usd", Double),
    Column("budget_tokens", BigInteger),
    Column("closing_at", Double),
    Column("ended_at", Double),
)
