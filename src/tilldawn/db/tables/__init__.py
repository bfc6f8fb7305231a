"""Table definitions, one module per part. Times are seconds since the epoch."""

import importlib
import pkgutil
from typing import Any

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Integer, MetaData, Text
from sqlalchemy.types import TypeEngine

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "fk": "%(table_name)s_%(column_0_name)s_fk",
        "uq": "%(table_name)s_%(column_0_N_name)s_unique",
        "ck": "%(table_name)s_%(constraint_name)s",
        "ix": "%(table_name)s_by_%(column_0_N_name)s",
    }
)


def serial() -> Column[int]:
    # SQLite numbers rows by itself only in a column declared INTEGER, which holds 64 bits there.
    return Column("id", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True)


def required(name: str, kind: type[TypeEngine[Any]] | TypeEngine[Any], **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def reference(name: str, table: str, **options: Any) -> Column[int]:
    return Column(name, BigInteger, ForeignKey(f"{table}.id"), **{"nullable": False, **options})


def claim_columns() -> list[Column[Any]]:
    """Those of a `Claimable`."""
    return [
        Column("due_at", Double, index=True),
        Column("holder", Text),
        required("held_until", Double),
        required("failures", Integer, server_default="0"),
    ]


def whole_schema() -> MetaData:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return metadata
