"""The tables of merges, pull requests and clean-up. Their records say what the columns mean."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Integer,
    Table,
    Text,
    UniqueConstraint,
    false,
)

from tilldawn.db.tables import claim_columns, metadata, reference, required, serial

_JSON = JSON(none_as_null=True)

reviews = Table(
    "reviews",
    metadata,
    reference("card", "cards", primary_key=True, autoincrement=False),
    required("inputs", JSON),
    required("earlier_inputs", JSON),
    Column("rebased", Text),
    required("conflicts", JSON),
    required("scored_after", BigInteger),
    Column("commit_message", Text),
    Column("reviewed", Text),
    required("sent_back", Integer),
    required("told", JSON),
    required("accepted", JSON),
    Column("merge_failure", _JSON),
    Column("resolution", _JSON),
    Column("landed", _JSON),
    required("auto_merges", Integer),
    Column("auto_merge_due", Text, index=True),
    Column("refs_expire_at", Double, index=True),
)

evidence = Table(
    "evidence",
    metadata,
    reference("card", "cards", primary_key=True),
    Column("commit", Text, primary_key=True),
    required("findings", JSON),
)

shared_checks = Table(
    "shared_checks",
    metadata,
    reference("card", "cards", primary_key=True),
    reference("run", "runs", primary_key=True),
)

merges = Table(
    "merges",
    metadata,
    serial(),
    reference("card", "cards"),
    required("starts", Integer),
    required("repository", Text),
    required("target", Text),
    required("commit", Text),
    required("taken", Text),
    Column("onto", Text),
    Column("tested", Text),
    Column("candidate", Text),
    Column("job", BigInteger),
    Column("head", Text),
    Column("message", Text),
    Column("final_message", Text),
    Column("hook", _JSON),
    Column("landing", _JSON),
    Column("sent_back_at", Double),
    *(required(name, Integer, server_default="0") for name in ("follow_ups", "failed_checks", "rounds")),
    *(required(name, Boolean, server_default=false()) for name in ("is_suspect", "skips_hook")),
    *claim_columns(),
    UniqueConstraint("card"),
    sqlite_autoincrement=True,
)

pull_requests = Table(
    "pull_requests",
    metadata,
    reference("card", "cards", primary_key=True),
    required("wanted", Text),
    Column("published", Text),
    Column("url", Text),
    Column("state", Text),
    Column("number", BigInteger),
    Column("is_ready", Boolean),
    Column("ci", Text),
    Column("ci_at", Double),
    Column("handled", JSON),
    *(required(name, Integer, server_default="0") for name in ("rounds", "follow_ups")),
    *claim_columns(),
)

removals = Table(
    "removals",
    metadata,
    reference("card", "cards", primary_key=True),
    required("at", Double),
    Column("kept", Text),
    Column("saved_as", Text),
)
