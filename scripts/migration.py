"""Writes a migration from the difference between the tables and the migrations so far.

Usage: python scripts/migration.py NUMBER "What it does"
"""

import sys

from alembic import command
from sqlalchemy import create_engine

from tilldawn.db.schema import alembic_config

number, message = sys.argv[1:]
with create_engine("sqlite://").begin() as connection:
    config = alembic_config(connection)
    command.upgrade(config, "head")
    command.revision(config, message, autogenerate=True, rev_id=number)
