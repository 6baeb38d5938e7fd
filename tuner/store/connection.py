"""Opens the database in the state directory, and brings older files into it."""

import shutil
import tempfile
from functools import cache
from pathlib import Path

from connectors.local.files import path_exists
from connectors.local.state_directory import ensure_state_directory, get_state_directory
from tuner.store.database import Database, DatabaseUnavailableError
from tuner.store.migrations import MIGRATIONS
from tuner.store.publishing.location import DATABASE_NAME
from tuner.store.publishing.pauses import PAUSE_FILE_PREFIX

RELEASED_TUNINGS_NAME = "runs.sqlite"  # `tune` had a database of its own up to 0.4.0


def open_database() -> Database:
    """Return the database, which is created if it does not exist."""
    return _open_and_migrate(ensure_state_directory())


def open_database_for_reading() -> Database | None:
    """Return the database, or None if there is none. The state directory may be read-only."""
    directory = get_state_directory()
    if not any(path_exists(directory / name) for name in (DATABASE_NAME, RELEASED_TUNINGS_NAME)):
        return None
    try:
        return _open_and_migrate(directory)
    except DatabaseUnavailableError as error:  # it needs a migration that cannot be written
        try:
            return _open_and_migrate(Path(_copy_state(directory).name))
        except OSError:
            raise error from None


def _open_and_migrate(directory: Path) -> Database:
    database = Database(directory / DATABASE_NAME, MIGRATIONS)
    if path_exists(directory / RELEASED_TUNINGS_NAME):
        from tuner.store.migrations.runs_1 import import_tunings  # loads numpy

        import_tunings(directory / RELEASED_TUNINGS_NAME, database)
    return database


@cache
def _copy_state(directory: Path) -> tempfile.TemporaryDirectory[str]:
    """Return a private copy of what a migration reads. It is deleted when the process ends."""
    copy = tempfile.TemporaryDirectory(prefix="mrtune-")
    for pattern in ("*.sqlite", f"{PAUSE_FILE_PREFIX}*", "settings/*.xml"):
        for path in directory.glob(pattern):
            target = Path(copy.name) / path.relative_to(directory)
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, target)
    return copy
