import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text

from tilldawn.core.errors import Conflict, Unavailable
from tilldawn.db import Database, schema
from tilldawn.db.dialects import dialect_for
from tilldawn.db.tables import whole_schema


def details(db):
    """What Alembic does not compare."""
    look, found = inspect(db), {}
    for name in whole_schema().tables:
        found[name, "key"] = look.get_pk_constraint(name)
        found[name, "checks"] = {c["name"]: c["sqltext"] for c in look.get_check_constraints(name)}
        found[name, "where"] = {
            index["name"]: [str(v) for k, v in index.get("dialect_options", {}).items() if "where" in k]
            for index in look.get_indexes(name)
        }
    if db.dialect.name == "sqlite":
        found["counted"] = set(db.scalars(text("SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINC%'")))
    return found


@pytest.mark.contract
def test_migrations_and_table_definitions_agree(db_url):
    with closing(dialect_for(db_url)) as dialect, dialect.writer.begin() as db:
        created = details(db), db.scalars(text("SELECT * FROM alembic_version")).all()
        whole_schema().drop_all(db)
        db.execute(text("DROP TABLE alembic_version"))
        command.upgrade(schema.alembic_config(db), "head")

        context = MigrationContext.configure(db, opts={"compare_server_default": True})
        assert compare_metadata(context, whole_schema()) == []
        assert created == (details(db), db.scalars(text("SELECT * FROM alembic_version")).all())
        assert not any(db.execute(table.select()).first() for table in whole_schema().tables.values())


@pytest.mark.contract
def test_a_database_from_a_newer_version_is_refused(db_url):
    with closing(dialect_for(db_url)) as dialect, dialect.writer.begin() as db:
        db.execute(text("INSERT INTO alembic_version VALUES ('9999')"))
    with pytest.raises(Conflict, match="newer version of tilldawn .schema 9999"):
        Database(db_url)


@pytest.fixture
def next_version(db_url, tmp_path, monkeypatch):
    """Gives the program one more migration, made of these statements."""

    def install(*statements):
        with closing(dialect_for(db_url)) as dialect, dialect.writer.begin() as db:
            db.execute(text("INSERT INTO halts VALUES ('old', 'from before')"))
            heads = tuple(db.scalars(text("SELECT version_num FROM alembic_version")))
        folder = shutil.copytree(schema.MIGRATIONS, tmp_path / "migrations")
        (folder / "versions/9000_next.py").write_text(
            f"from alembic import op\nrevision, down_revision = '9000', {heads!r}\n"
            f"def upgrade():\n    for statement in {statements!r}:\n        op.execute(statement)\n"
        )
        monkeypatch.setattr(schema, "MIGRATIONS", folder)

    return install


def halts(url):
    with closing(dialect_for(url)) as dialect, dialect.reader.connect() as db:
        return list(db.scalars(text("SELECT name FROM halts")))


def test_sqlite_is_backed_up_before_an_upgrade_and_only_then(db_url, next_version, tmp_path):
    Database(db_url).close()
    assert not list(tmp_path.glob("*.db.schema-*"))
    next_version("DELETE FROM halts")

    Database(db_url).close()
    Database(db_url).close()

    (copy,) = tmp_path.glob("*.db.schema-*")
    assert (halts(db_url), halts(f"sqlite:///{copy}")) == ([], ["old"])
    assert copy.stat().st_mode & 0o777 == 0o600
    with closing(sqlite3.connect(copy)) as db:
        assert ("9000",) not in db.execute("SELECT * FROM alembic_version").fetchall()


def test_without_its_backup_nothing_is_migrated(db_url, next_version):
    newest = schema.revisions()[-1]
    next_version("DELETE FROM halts")
    Path(f"{dialect_for(db_url).file}.schema-{newest}").mkdir()

    with pytest.raises(Unavailable, match="cannot be copied"):
        Database(db_url)
    assert halts(db_url) == ["old"]


@pytest.mark.contract
def test_a_migration_that_fails_changes_nothing(db_url, next_version):
    next_version("DROP TABLE halts", "SELECT * FROM missing")
    with pytest.raises(Unavailable, match="missing"):
        Database(db_url)
    assert halts(db_url) == ["old"]
