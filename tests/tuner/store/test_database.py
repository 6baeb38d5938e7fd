import sqlite3
from contextlib import closing

import pytest

from simulator.errors import ConfigurationError
from tuner.store.connection import open_database
from tuner.store.database import Database


def create_table(connection, directory):
    connection.execute("CREATE TABLE runs AS SELECT 'kept' AS id")


def add_column(connection, directory):
    connection.execute("ALTER TABLE runs ADD COLUMN note TEXT DEFAULT 'new'")


def drop_missing_table(connection, directory):
    connection.execute("DROP TABLE missing")


def read_rows(database):
    return [tuple(row) for row in database.fetch_rows("SELECT * FROM runs")]


def test_an_old_file_takes_the_missing_steps_once_and_keeps_its_rows(tmp_path):
    Database(tmp_path / "file", [create_table])
    for _ in range(2):
        database = Database(tmp_path / "file", [create_table, add_column])
        assert read_rows(database) == [("kept", "new")]


def test_a_migration_that_fails_halfway_leaves_the_old_schema(tmp_path):
    Database(tmp_path / "file", [create_table])
    with pytest.raises(ConfigurationError):
        Database(tmp_path / "file", [create_table, add_column, drop_missing_table])
    assert read_rows(Database(tmp_path / "file", [create_table])) == [("kept",)]


@pytest.mark.parametrize(
    ("corruption", "message"),
    [
        ("PRAGMA user_version = 99", "newer mrtune"),
        ("PRAGMA user_version = 0", "another program"),
        (lambda content: b"not a database" * 100, "corrupt"),
        (lambda content: content[:5000], "corrupt"),
    ],
)
def test_a_newer_or_corrupt_file_is_named_and_left_unchanged(corruption, message):
    path = open_database().path
    assert path.stat().st_mode & 0o777 == 0o600
    if callable(corruption):
        path.write_bytes(corruption(path.read_bytes()))
    else:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(corruption)
    content = path.read_bytes()
    with pytest.raises(ConfigurationError, match=rf"service\.sqlite.*{message}"):
        open_database()
    assert path.read_bytes() == content
