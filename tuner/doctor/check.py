"""The results of `mrtune doctor`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from simulator.errors import ConfigurationError, MrtuneError


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    SKIPPED = "skipped"


class Service(StrEnum):
    """The Hadoop services that mrtune uses. The values are the names of their checks."""

    RESOURCE_MANAGER = "ResourceManager"
    HISTORY_SERVER = "history server"
    NAME_NODE = "NameNode"


@dataclass(frozen=True)
class Check:
    name: str  # scripts select checks by it, so it does not change
    status: Status
    detail: str
    fix: str = ""
    commands: tuple[str, ...] = ()  # that apply the fix
    exit_code: int = ConfigurationError.exit_code  # if it failed

    @classmethod
    def from_error(
        cls, name: str, error: MrtuneError, default_fix: str, status: Status = Status.FAILED
    ) -> Check:
        """Return the check that `error` fails. `default_fix` is for an error without a hint."""
        return cls(name, status, error.cause, error.hint or default_fix, exit_code=error.exit_code)

    def to_json(self) -> dict[str, Any]:
        return {
            "name": str(self.name),
            "status": self.status.value,
            "detail": self.detail,
            "fix": self.fix,
            "commands": list(self.commands),
            "ok": self.status != Status.FAILED,
        }


@dataclass(frozen=True)
class DoctorReport:
    checks: Sequence[Check]
    settings: Mapping[str, str]  # as Hadoop would read them, with secrets hidden

    @property
    def first_failure(self) -> Check | None:
        return next((check for check in self.checks if check.status == Status.FAILED), None)

    def to_json(self) -> dict[str, Any]:
        """Return the object of `doctor --json`."""
        return {
            "ok": self.first_failure is None,
            "checks": [check.to_json() for check in self.checks],
            "settings": dict(self.settings),
        }
