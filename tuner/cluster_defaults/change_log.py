"""The record of each change to the defaults, in `$MRTUNE_HOME/defaults/NUMBER.json`.

A record is saved before the step that its state names.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from connectors.cluster_defaults import Address
from connectors.cluster_defaults.edits import Edit
from connectors.local.file_lock import acquire_file_lock
from connectors.local.files import write_atomically
from connectors.local.state_directory import ensure_state_directory, get_state_directory
from simulator.errors import ConfigurationError

_DIRECTORY_NAME = "defaults"
# The stored key of each field of Edit and Address whose Python name differs.
_STORED_KEYS = {
    "directory": "folder",
    "location": "place",
    "property_count": "entries",
    "missing_parent": "found",
}


class ChangeState(StrEnum):
    """The values are stored."""

    WRITING = "writing"
    DEPLOYING = "deploying"
    APPLIED = "applied"
    RESTORING = "restoring"
    ROLLED_BACK = "rolled back"


class Change(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: _STORED_KEYS.get(name, name), serialize_by_alias=True
    )

    number: int
    time: str
    address: Address
    settings: dict[str, str]
    edits: list[Edit]
    state: ChangeState = ChangeState.WRITING
    token: str = Field(default_factory=lambda: secrets.token_hex(4))
    fingerprint: str = ""  # of the other keys, when the target last had no undeployed change
    state_directory: str = ""  # in which `apply` created the record; 0.4.0 did not store it

    @property
    def label(self) -> str:
        """Unique among the changes of all operators."""
        return f"mrtune-{self.number}-{self.token}"

    @property
    def locations(self) -> list[str]:
        return list(dict.fromkeys(edit.location for edit in self.edits))

    @property
    def path(self) -> Path:
        return get_log_directory() / f"{self.number}.json"

    def is_copy(self) -> bool:
        """Return whether the original of this record still exists in another state directory."""
        if not self.state_directory:
            return False
        original_path = Path(self.state_directory, _DIRECTORY_NAME, self.path.name)
        with suppress(OSError, ConfigurationError):  # the state directory was moved
            if not original_path.parent.samefile(self.path.parent):
                return _read_change(original_path).token == self.token
        return False

    def save_state(self, state: ChangeState) -> None:
        """Set `state` and save the record. An existing record is saved on a full disk too."""
        self.state = state
        try:
            write_atomically(self.path, self.model_dump_json(indent=1).encode())
        except OSError as error:
            try:
                self._overwrite_in_place()
            except OSError:
                raise ConfigurationError(f"cannot write {self.path}: {error.strerror}") from None

    def _overwrite_in_place(self) -> None:
        # Without indentation, the JSON always fits the blocks that the file already has.
        with self.path.open("r+b", buffering=0) as file:
            file_size = os.fstat(file.fileno()).st_size
            file.write(self.model_dump_json().encode().ljust(file_size))
            os.fsync(file.fileno())


def get_log_directory() -> Path:
    return get_state_directory() / _DIRECTORY_NAME


def list_change_numbers() -> list[int]:
    """Return the number of each record, newest first."""
    try:
        paths = list(get_log_directory().iterdir())
    except FileNotFoundError:
        return []
    except OSError as error:
        raise ConfigurationError(f"cannot read {get_log_directory()}: {error.strerror}") from None
    records = (path for path in paths if path.suffix == ".json" and path.stem.isdecimal())
    return sorted((int(path.stem) for path in records), reverse=True)


def load_change(number: int) -> Change:
    return _read_change(get_log_directory() / f"{number}.json")


@contextmanager
def lock_change_log(required: bool = True) -> Iterator[None]:
    """Exclude other `apply` and `rollback` commands that use this state directory.

    Unless `required`, continue without the lock if the directory is not writable. No `apply` can
    run then, because it saves a record first.
    """
    with ExitStack() as stack:
        try:
            ensure_state_directory()
            busy_message = "another `mrtune apply` or `rollback` is running. Wait for it"
            stack.enter_context(acquire_file_lock(get_log_directory() / "lock", busy_message))
        except ConfigurationError:
            if required:
                raise
        yield


def _read_change(path: Path) -> Change:
    try:
        return Change.model_validate_json(path.read_bytes())
    except OSError as error:
        raise ConfigurationError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError:
        raise ConfigurationError(
            f"the change record {path} is corrupt",
            f"Undo that change manually, from the *.before-mrtune-{path.stem}-* backups beside the "
            "site files or from Cloudera Manager's history, and delete the record",
        ) from None
