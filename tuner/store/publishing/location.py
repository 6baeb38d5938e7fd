"""Where a state directory publishes. A copy of it must not change the original's files.

The location is a file and not a row, so that `pause` finds it without a usable database.
"""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from connectors.local.files import write_atomically
from simulator.errors import ConfigurationError
from tuner.store.publishing.publisher import PublishingError, SettingsPublisher
from tuner.wrapper import settings_file

DATABASE_NAME = "service.sqlite"
_LOCATION_FILE_NAME = "publisher.json"
_SYSTEM_STATE_DIRECTORY = Path("/var/lib/mrtune")


def find_publisher(state_directory: Path) -> SettingsPublisher | None:
    """Return the publisher that commands on `state_directory` use; None if they may use none."""
    recorded = read_recorded_location(state_directory)
    if recorded is None:
        default = SettingsPublisher(state_directory, settings_file.get_default_directory())
        return default if _has_same_owner(default.directory, state_directory) else None
    directory = recorded.directory
    if directory.is_relative_to(recorded.state_directory):
        directory = state_directory / directory.relative_to(recorded.state_directory)
    elif _is_in_use_elsewhere(recorded, state_directory):
        return None
    return SettingsPublisher(state_directory, directory, recorded.quiet_periods)


def move_location(publisher: SettingsPublisher) -> None:
    """Make `publisher` that of its state directory, and empty the directory that was before."""
    state_directory = publisher.state_directory
    check_not_a_copy(state_directory, publisher.directory)
    publisher.create_directory()
    previous = read_recorded_location(state_directory) and find_publisher(state_directory)
    if previous and previous.directory.resolve() != publisher.directory.resolve():
        previous.withdraw_all()
    write_location(state_directory, publisher)


def check_not_a_copy(state_directory: Path, directory: Path) -> None:
    """Raise if `directory` is in use by the state directory that this one was copied from."""
    recorded = read_recorded_location(state_directory)
    if (
        recorded
        and recorded.directory.resolve() == directory.resolve()
        and _is_in_use_elsewhere(recorded, state_directory)
    ):
        raise ConfigurationError(
            f"{state_directory} is a copy of {recorded.state_directory}, which publishes "
            f"to {directory}",
            "Set published_folder to another directory, or remove the original.",
        )


def write_location(state_directory: Path, publisher: SettingsPublisher) -> None:
    """Record `publisher` in `state_directory`. An unchanged location needs no free space."""
    document = {
        "state_directory": str(publisher.state_directory),
        "directory": str(publisher.directory),
        "quiet_periods": publisher.quiet_periods,
    }
    path = state_directory / _LOCATION_FILE_NAME
    content = json.dumps(document).encode()
    try:
        if not path.is_file() or path.read_bytes() != content:
            write_atomically(path, content, 0o644)
    except OSError as error:
        raise PublishingError(f"cannot write {path}: {error.strerror}") from None


def read_recorded_location(state_directory: Path) -> SettingsPublisher | None:
    """Return the publisher that last recorded itself, which for a copy is the original's."""
    with suppress(OSError, *settings_file.PARSE_ERRORS):
        document = json.loads((state_directory / _LOCATION_FILE_NAME).read_bytes())
        return SettingsPublisher(
            Path(document["state_directory"]),
            Path(document["directory"]),
            [(start, length) for start, length in document["quiet_periods"]],
        )
    uri = f"{(state_directory / DATABASE_NAME).as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as connection:
        return read_schema_1_location(connection, state_directory)
    return None


def read_schema_1_location(
    connection: sqlite3.Connection, state_directory: Path
) -> SettingsPublisher | None:
    """Return the location in a database of schema 1, which does not name its state directory."""
    with suppress(*settings_file.PARSE_ERRORS):
        (value,) = connection.execute("SELECT value FROM facts WHERE name = 'folder'").fetchone()
        path, periods = json.loads(value)
        directory = Path(path)
        owner = directory.parent
        if directory == settings_file.SYSTEM_DIRECTORY:
            owner = _SYSTEM_STATE_DIRECTORY
        if not _has_database(owner):
            owner = state_directory
        return SettingsPublisher(owner, directory, [(start, length) for start, length in periods])
    return None


def _is_in_use_elsewhere(recorded: SettingsPublisher, state_directory: Path) -> bool:
    """Return True for a copy, and False for the original, also after it was moved."""
    return recorded.state_directory != state_directory and _has_database(recorded.state_directory)


def _has_database(directory: Path) -> bool:
    try:
        (directory / DATABASE_NAME).stat()
    except PermissionError:
        return True
    except OSError:
        return False
    return True


def _has_same_owner(directory: Path, state_directory: Path) -> bool:
    return not directory.exists() or directory.stat().st_uid == state_directory.stat().st_uid
