"""What `mrtune tune` prints at its end."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from simulator.errors import ConfigurationError
from tuner.store.records import JobSummary
from tuner.tuning.descriptions.trial_summary import TrialSummary
from tuner.tuning.result import TuningResult


class OutputComparison(StrEnum):
    """The values are shown in JSON."""

    EQUAL = "equal"
    VARIES = "differs between baseline runs, so it was not compared"
    NO_OUTPUT = "not compared, as the command has no {output}"


@dataclass(frozen=True, kw_only=True)
class TuningReport:
    command: Sequence[str]
    result: TuningResult
    settings_path: Path | None
    deadline_s: float | None
    output: OutputComparison
    runs: Sequence[TrialSummary]
    stored_run_count: int  # of `runs`, the first ones, which earlier tunings made
    job_name: str
    managed_job: JobSummary | None  # after the result was handed to it
    write_error: ConfigurationError | None

    def to_json(self) -> dict[str, Any]:
        """Return the object that docs/tuning.md describes."""
        result = self.result
        return {
            "settings": result.settings,
            "settings_file": self.settings_path and str(self.settings_path),
            "baseline_runtime_s": result.baseline_runtime_s,
            "best_runtime_s": result.best_runtime_s,
            "baseline_memory_gb_s": result.baseline_memory_gb_s,
            "best_memory_gb_s": result.best_memory_gb_s,
            "deadline_s": self.deadline_s,
            "noise": round(result.noise, 3),
            "output": self.output,
            "reasons": [asdict(reason) for reason in result.reasons],
            "left_alone": result.locked_keys,
            "job_status": self.managed_job and self.managed_job.status,
            "runs": [
                run.to_json() | {"stored": index < self.stored_run_count}
                for index, run in enumerate(self.runs)
            ],
        }
