"""What `mrtune advise` computes, and its JSON form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from simulator.mapreduce.bottlenecks import Bottlenecks
from tuner.tuning.descriptions.explanations import Reason
from tuner.tuning.descriptions.findings import Finding

# Smaller gains, as shares of the baseline, are within the noise between runs.
MIN_TIME_GAIN = 0.05
MIN_MEMORY_GAIN = 0.15


class BaselineSource(StrEnum):
    MEASURED = "measured"
    SIMULATED = "simulated"  # for another cluster than the job ran on


@dataclass(frozen=True)
class Recommendation:
    """Settings for one job. Runtimes and memory are of its latest successful run."""

    job_id: str
    name: str
    user: str
    queue: str
    run_count: int
    settings: Mapping[str, str]  # Hadoop key to value; empty if no change is worthwhile
    # Key of `settings` to the permission that `tune` and the daemon need to set it unverified.
    required_permissions: Mapping[str, str]
    baseline_source: BaselineSource
    baseline_runtime_s: float
    predicted_runtime_s: float
    baseline_memory_gb_s: float
    predicted_memory_gb_s: float
    saving_s: float  # over all runs
    saving_gb_s: float
    findings: Sequence[Finding]
    deadline_s: float | None
    missing_data: Sequence[str]  # what the history lacks

    @property
    def has_configuration(self) -> bool:
        return "configuration" not in self.missing_data

    def to_json(self) -> dict[str, Any]:
        """Return one line of `advise --json`."""
        return {
            "job_id": self.job_id,
            "name": self.name,
            "user": self.user,
            "queue": self.queue,
            "runs": self.run_count,
            "settings": dict(self.settings),
            "needs_allow": dict(self.required_permissions),
            "baseline": self.baseline_source.value,
            "baseline_runtime_s": self.baseline_runtime_s,
            "predicted_runtime_s": self.predicted_runtime_s,
            "baseline_memory_gb_s": self.baseline_memory_gb_s,
            "predicted_memory_gb_s": self.predicted_memory_gb_s,
            "saving_s": self.saving_s,
            "saving_gb_s": self.saving_gb_s,
            "findings": [finding.to_json() for finding in self.findings],
            "deadline_s": self.deadline_s,
            "missing": list(self.missing_data),
        }


@dataclass(frozen=True)
class PermissionGain:
    """What one more `--allow` permission would add to a recommendation."""

    gain_s: float
    gain_gb_s: float
    settings: Mapping[str, str]  # those that need the permission


@dataclass(frozen=True)
class DetailedRecommendation(Recommendation):
    predicted_range_s: tuple[float, float]  # holds 80% of runs
    predicted_map_phase_s: float
    predicted_reduce_phase_s: float  # after the last map
    bottlenecks: Bottlenecks  # under the job's own settings
    failure_risk: float
    reasons: Sequence[Reason]
    permission_gains: Mapping[str, PermissionGain]
    # Each maps a reason's text to keys that were not searched.
    locked_keys: Mapping[str, Sequence[str]]  # whatever the permissions
    unpermitted_keys: Mapping[str, Sequence[str]]  # for lack of a permission

    def to_json(self) -> dict[str, Any]:
        gains = self.permission_gains
        return super().to_json() | {
            "predicted_range_s": list(self.predicted_range_s),
            "predicted_phases_s": {
                "maps": self.predicted_map_phase_s,
                "reduces": self.predicted_reduce_phase_s,
            },
            "bottlenecks": self.bottlenecks,
            "failure_risk": self.failure_risk,
            "reasons": [reason.to_json() for reason in self.reasons],
            "allow_gains_s": {name: gain.gain_s for name, gain in gains.items()},
            "allow_gains_gb_s": {name: gain.gain_gb_s for name, gain in gains.items()},
            "left_alone": {**self.unpermitted_keys, **self.locked_keys},
        }


@dataclass(frozen=True)
class GroupSavings:
    """The savings of all jobs of one user or queue."""

    grouped_by: str  # "user" or "queue"
    name: str
    job_count: int
    run_count: int
    saving_s: float
    saving_gb_s: float

    def to_json(self) -> dict[str, Any]:
        """Return one line of `advise --by ... --json`."""
        return {
            self.grouped_by: self.name,
            "jobs": self.job_count,
            "runs": self.run_count,
            "saving_s": self.saving_s,
            "saving_gb_s": self.saving_gb_s,
        }
