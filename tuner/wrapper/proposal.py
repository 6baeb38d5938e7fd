"""Settings as typed numbers and choices, the only form in which the daemon gives them to `run`."""

from __future__ import annotations

from typing import Any, NamedTuple

from simulator.hadoop.conf_values import Conf
from simulator.hadoop.enums import StrEnum
from simulator.hadoop.mapreduce.effective_settings import write_settings
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.parameter import Settings


class Purpose(StrEnum):
    """Why a launch has its settings."""

    BASELINE = "baseline"
    TRIAL = "trial"
    CONFIRMATION = "confirmation"
    BEST = "best"


class SettingsProposal(NamedTuple):
    purpose: Purpose = Purpose.BASELINE
    changes: Settings = {}  # noqa: RUF012 (never mutated)
    predicted_s: tuple[float, ...] = ()  # the runtime, and the bounds of its 80% interval

    @classmethod
    def from_json(cls, stored: Any) -> SettingsProposal:
        """Validate `stored`. Raise one of `settings_file.PARSE_ERRORS` if it is invalid."""
        purpose, changes, predicted_s = stored
        require(isinstance(changes, dict), "a proposal is malformed")
        for name, value in changes.items():
            require(_is_valid_setting(name, value), f"{name[:40]!r} is unknown or out of range")
        require(len(predicted_s) in (0, 3), "a prediction is not three numbers")
        require(all(0 <= seconds < 1e9 for seconds in predicted_s), "a prediction is out of range")
        return cls(Purpose(purpose), changes, tuple(predicted_s))

    def render_settings(self, conf: Conf) -> dict[str, str]:
        """Return the changes as Hadoop keys. Other flags in the JVM options of `conf` are kept."""
        return write_settings(self.changes, conf)


class InvalidDataError(ValueError):
    """A stamp or a published file fails a check. The message is safe to show."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidDataError(message)


def _is_valid_setting(name: str, value: Any) -> bool:
    parameter = PARAMETERS.get(name)
    if parameter is None or type(value) is not type(parameter.default):
        return False
    if parameter.choices:
        return value in parameter.choices and value != "other"
    return bool(parameter.min_value <= value <= parameter.max_value)
