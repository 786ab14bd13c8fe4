"""The shop's connection to PostgreSQL."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg2
from psycopg2.extras import RealDictCursor


@contextmanager
def transaction() -> Iterator[RealDictCursor]:
    """The driver reads PGUSER and PGPASSWORD itself."""
    connection = psycopg2.connect(os.environ["DATABASE"], connect_timeout=5, cursor_factory=RealDictCursor)
    with closing(connection), connection, connection.cursor() as cursor:
        yield cursor


def query(statement: str, *values: object) -> list[dict[str, Any]]:
    """Runs one statement in a transaction of its own."""
    with transaction() as cursor:
        cursor.execute(statement, values)
        return cursor.fetchall()
