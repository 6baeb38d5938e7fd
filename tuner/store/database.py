"""A SQLite file that migrates itself, and whose errors name the file and the cause."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from simulator.errors import ConfigurationError

# Takes the file from one schema version to the next. Its second argument is the file's directory.
Migration = Callable[[sqlite3.Connection, Path], None]

_BUSY_TIMEOUT_S = 30


class DatabaseError(ConfigurationError):
    """The database cannot be used."""


class DatabaseUnavailableError(DatabaseError):
    """The file cannot be read or written now, as on a full or read-only disk."""


class CorruptDatabaseError(DatabaseError):
    """The file is not a usable database."""

    def __init__(self, path: Path, detail: str) -> None:
        super().__init__(f"{path} is corrupt ({detail})", "Restore it, or move it away.")


class Database:
    """The file at `path`, whose schema version is the number of `migrations`."""

    def __init__(self, path: Path, migrations: Sequence[Migration]) -> None:
        self.path = path
        with self.open_transaction(writes=False) as connection:
            if self._read_version(connection, len(migrations)) == len(migrations):
                return
        # All steps share one transaction, so that a crash leaves the old schema.
        with self.open_transaction() as connection:
            connection.execute("PRAGMA secure_delete = ON")  # a step may redact secrets
            for migrate in migrations[self._read_version(connection, len(migrations)) :]:
                migrate(connection, path.parent)
            connection.execute(f"PRAGMA user_version = {len(migrations)}")

    @contextmanager
    def open_transaction(self, writes: bool = True) -> Iterator[sqlite3.Connection]:
        """Yield a connection whose changes are all on disk at the end, or else all undone."""
        try:
            if not self.path.exists():
                os.close(os.open(self.path, os.O_CREAT, 0o600))
            connection = sqlite3.connect(self.path, timeout=_BUSY_TIMEOUT_S)
            connection.row_factory = sqlite3.Row
            # Invalid UTF-8 in one corrupt row must not fail the query of all rows.
            connection.text_factory = lambda text: text.decode(errors="replace")
            with closing(connection), connection:
                connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield connection
        except (OSError, sqlite3.OperationalError) as error:
            raise DatabaseUnavailableError(f"cannot use {self.path}: {error}") from None
        except sqlite3.DatabaseError as error:
            raise CorruptDatabaseError(self.path, str(error)) from None

    def fetch_rows(self, query: str, *parameters: object) -> list[sqlite3.Row]:
        with self.open_transaction(writes=False) as connection:
            return connection.execute(query, parameters).fetchall()

    def _read_version(self, connection: sqlite3.Connection, latest_version: int) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > latest_version:
            raise DatabaseError(
                f"{self.path} was written by a newer mrtune (schema {version}; this one reads "
                f"{latest_version})",
                "Upgrade mrtune, or set MRTUNE_HOME to another directory.",
            )
        if version == 0 and connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise CorruptDatabaseError(self.path, "it holds another program's tables")
        return version
