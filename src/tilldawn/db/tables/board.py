"""The board's tables. `board/records/` says what the columns mean."""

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
    false,
    func,
    select,
    text,
)

from tilldawn.db.tables import metadata, reference, required, serial

_OPEN = text("ended_at IS NULL")


def _flag(name: str) -> Column[bool]:
    return required(name, Boolean, server_default=false())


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
    Column("pending_merge", Text),
    Column("runner", Text),
    Column("worktree", Text),
    Column("git_dir", Text),
    Column("origin", Text),
    Column("author", Text),
    Column("run", BigInteger),
    required("has_parents", Boolean),
    required("has_attachments", Boolean),
    required("has_work", Boolean),
    Column("summary", Text),
    Column("feedback", Text),
    required("follow_ups_sent", Integer),
    required("follow_ups_answered", Integer),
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
    required("stored_options", JSON),
    required("prompt", Text),
    Column("released_from", BigInteger),
    Column("suspect_run", BigInteger, index=True),
    Column("check_cause", Text),
    _flag("check_repeated"),
    _flag("check_only"),
    Column("default_commands", JSON),
    Column("untrusted_commands", JSON),
    Column("plan", BigInteger, index=True),
    Column("blocked_hosts", JSON),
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
brief_cards = select(
    *(func.substr(each, 1, 200).label("prompt") if each is cards.c.prompt else each for each in cards.c)
)
"""For reading any number of cards, whose prompts can be a mebibyte each. It gives only their beginnings."""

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

project_hosts = Table(
    "project_hosts",
    metadata,
    Column("project", Text, primary_key=True),
    Column("host", Text, primary_key=True),
)

sessions = Table(
    "sessions",
    metadata,
    reference("card", "cards", primary_key=True, autoincrement=False),
    required("session", Text),
    required("tokens", BigInteger),
    required("cost_usd", Double),
    Column("agent", Text),
)

# Every job is a row of the table "runs", since the API and the logs number all jobs as runs.
jobs = Table(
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
    required("follow_ups_given", Integer),
    required("kind", Text, server_default="run"),
    Column("stop", Text),
    Column("token_digest", Text),
    Column("reviewer_digest", Text),
    Column("verdict", JSON(none_as_null=True)),
    Column("declared", Text),
    Column("question", Text),
    Column("error", Text),
    Column("model", Text),
    _flag("is_estimate"),
    _flag("no_change"),
    required("urgent_follow_ups", Integer, server_default="0"),
    Index("runs_one_open", "card", "kind", unique=True, sqlite_where=_OPEN, postgresql_where=_OPEN),
    CheckConstraint("(ended_at IS NULL) = (outcome IS NULL)", name="ended_has_outcome"),
)
runs = jobs.select().where(jobs.c.kind == "run").subquery("card_runs")
"""The jobs in which an agent works on a card, for reading."""

spending = Table(
    "spending",
    metadata,
    reference("run", "runs", primary_key=True),
    Column("shift", BigInteger, primary_key=True, autoincrement=False, index=True),
    Column("day", Text, primary_key=True, index=True),
    required("tokens", BigInteger),
    required("usd", Double),
)

reservations = Table(
    "reservations",
    metadata,
    reference("run", "runs", primary_key=True, autoincrement=False),
    Column("usd", Double),
    Column("tokens", Double),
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

# Each card's best run in each ranking, so that a leaderboard need not read every score.
rankings = Table(
    "rankings",
    metadata,
    Column("ranking", Text, primary_key=True),
    reference("card", "cards", primary_key=True, autoincrement=False),
    required("distance", Double),
    reference("score", "scores"),
    Index(None, "ranking", "distance", "score"),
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
    Column("model", Text, primary_key=True),
    required("aliases", JSON),
    required("is_unexplained", Boolean),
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
    required("version", Integer, server_default="1"),
    Column("options", JSON(none_as_null=True)),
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
