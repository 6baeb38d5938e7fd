"""A problem of a job that the recommended settings do not solve."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class FindingKind(StrEnum):
    """The values appear in JSON output."""

    LOCKED_SETTING = "locked setting"
    UNSAFE_SETTING = "unsafe setting"
    SMALL_FILES = "small files"
    UNSPLITTABLE_INPUT = "unsplittable input"
    SLOW_USER_CODE = "slow user code"
    SKEW = "skew"
    SLOW_NODE = "slow node"
    RETRIES = "retries"
    AM_RESTART = "restart"
    UNEXPLAINED_KILL = "unexplained kill"
    QUEUE = "queue"
    FAILED_RUNS = "failed runs"


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    text: str  # the evidence, then what to do
    settings: Mapping[str, str] = field(default_factory=dict)  # the fix, if settings can make it
    predicted_gain_s: float | None = None  # of `settings`, if they were simulated
    predicted_gain_gb_s: float | None = None

    def to_json(self) -> dict[str, Any]:
        """Return `kind` and `text`, and those other fields that are set."""
        record: dict[str, Any] = {"kind": self.kind.value, "text": self.text}
        if self.settings:
            record["settings"] = dict(self.settings)
        if self.predicted_gain_s is not None:
            record["predicted_gain_s"] = self.predicted_gain_s
            record["predicted_gain_gb_s"] = self.predicted_gain_gb_s
        return record
