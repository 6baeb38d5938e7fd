"""What a tuning minimizes, within which limit, and which risks its user accepts."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

_MAX_MEMORY_RATIO = 1.1  # to the baseline's memory-seconds, when runtime is minimized
_PLANNING_MARGIN = 0.95  # of either limit, for the model's error
_LIMIT_PENALTY = 10  # the cost of exceeding a limit, against a gain of the same size
_TIE_BREAK_WEIGHT = 0.05  # of two equally fast settings the leaner wins, and the reverse


class _Terms(NamedTuple):
    minimized: Any
    limited: Any
    limit: float


@dataclass(frozen=True)
class Objective:
    """`time` and `memory` arguments are ratios to the baseline's, as numbers or arrays.

    `noise` is None for predictions, which keep a margin, and the tolerance for measurements.
    """

    allow: frozenset[str] = frozenset()
    kind: Literal["runtime", "cost", "deadline"] = "runtime"
    deadline_s: float | None = None

    def get_max_runtime_ratio(self, baseline_s: float) -> float:
        return self.deadline_s / baseline_s if self.deadline_s else 1.0

    def is_runtime_first(self, baseline_s: float) -> bool:
        """Return whether runtime is minimized, as it also is until a deadline is met."""
        return self.kind == "runtime" or self.get_max_runtime_ratio(baseline_s) < 1

    def compute_cost(
        self, time: Any, memory: Any, baseline_s: float, noise: float | None = None
    ) -> Any:
        """Return a cost that is 0 for the baseline, and lower for better settings."""
        minimized, limited, limit = self._select_terms(time, memory, baseline_s, noise)
        excess = np.maximum(np.log(limited / limit), 0) - max(-np.log(limit), 0)
        return np.log(minimized) + _LIMIT_PENALTY * excess + _TIE_BREAK_WEIGHT * np.log(limited)

    def is_within_limit(
        self, time: Any, memory: Any, baseline_s: float, noise: float | None = None
    ) -> Any:
        _, limited, limit = self._select_terms(time, memory, baseline_s, noise)
        return limited <= max(limit, 1)

    def compute_gain(self, time: float, memory: float, baseline_s: float) -> float:
        """Return the fall in the log of what is minimized, for comparison with the noise."""
        return -float(np.log(time if self.is_runtime_first(baseline_s) else memory))

    def _select_terms(
        self, time: Any, memory: Any, baseline_s: float, noise: float | None
    ) -> _Terms:
        margin = _PLANNING_MARGIN if noise is None else 1.0
        if self.kind == "runtime":
            return _Terms(time, memory, _MAX_MEMORY_RATIO * margin)
        max_ratio = self.get_max_runtime_ratio(baseline_s)
        if max_ratio < 1:
            return _Terms(memory, time, max_ratio * margin)
        baseline_limit = 1 if self.deadline_s else 1 + (noise or 0)
        return _Terms(memory, time, max(max_ratio * margin, baseline_limit))
