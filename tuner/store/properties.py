"""Single JSON values that belong to the whole database."""

import json
import sqlite3
from enum import StrEnum
from typing import Any

from tuner.store.database import Database


class Property(StrEnum):
    """The values are stored."""

    SALT = "salt"  # for the ids of commands, in hexadecimal
    POLICY = "policy"  # the daemon's latest DecisionPolicy
    CAPACITY = "capacity"  # the cluster's ClusterCapacity at its latest real change
    SITE = "site"  # the `directory` of the daemon's site files, and the `digest` of their values
    RETENTION_CLOCK_MS = "retention_clock_ms"
    PURGED_UNTIL_MS = "purged_until_ms"


def read_property(database: Database, name: Property) -> Any:
    """Return the value of `name`, or None if it is unset or corrupt."""
    query = "SELECT value FROM properties WHERE name = ? AND json_valid(value)"
    rows = database.fetch_rows(query, name)
    return json.loads(rows[0]["value"]) if rows else None


def write_property(connection: sqlite3.Connection, name: Property, value: object) -> None:
    connection.execute("INSERT OR REPLACE INTO properties VALUES (?, ?)", (name, json.dumps(value)))
