"""Groups the runs of one recurring job, although their dates, paths and input sizes differ."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from simulator.hadoop.mapreduce import front_ends, keys
from simulator.hadoop.mapreduce.records import JobRun
from simulator.mapreduce.calibration.cluster_inference import compute_memory_gb_s
from simulator.mapreduce.calibration.workload_extraction import get_input_bytes

_MAX_RETAINED_RUNS = 4  # for each job, so that memory use follows the job count, not the run count
_MAX_INPUT_RATIO = 1.5  # between runs that are fitted together


@dataclass
class RunGroup:
    """Totals over all runs of one job, and the records of its newest runs."""

    count: int = 0
    failures: int = 0
    runtime_s: float = 0  # the sum over successful runs
    memory_gb_s: float = 0
    succeeded: list[JobRun] = field(default_factory=list)  # newest first
    failed: list[JobRun] = field(default_factory=list)

    def add(self, run: JobRun) -> None:
        self.count += 1
        if run.complete:
            self.runtime_s += run.runtime_s or 0
            self.memory_gb_s += compute_memory_gb_s(run)
            self.succeeded = _select_newest([*self.succeeded, run])
        else:
            self.failures += 1
            self.failed = _select_newest([*self.failed, run])

    @property
    def latest(self) -> JobRun:
        """The newest successful run, or the newest failed one if none succeeded."""
        return (self.succeeded or self.failed)[0]

    @property
    def comparable_runs(self) -> list[JobRun]:
        """The latest run, then the earlier successful runs with a similar input size."""
        input_bytes = get_input_bytes(self.latest)
        min_bytes = input_bytes / _MAX_INPUT_RATIO
        max_bytes = input_bytes * _MAX_INPUT_RATIO
        earlier_runs = self.succeeded[1:]
        return [
            self.latest,
            *(run for run in earlier_runs if min_bytes <= get_input_bytes(run) <= max_bytes),
        ]


def _select_newest(runs: list[JobRun]) -> list[JobRun]:
    return sorted(runs, key=lambda run: -run.submit_ms)[:_MAX_RETAINED_RUNS]


def get_code_signature(run: JobRun) -> tuple[object, ...]:
    """Return what identifies the code of `run`: its classes, and its script or query."""
    return bool(run.reduces), *(run.conf.get(key) for key in (*keys.CODE_KEYS, keys.CODE_DIGEST))


def get_group_key(run: JobRun) -> tuple[object, ...]:
    """Return a value that is equal for runs of one job. Runs of different users never match."""
    return (
        front_ends.get_owner(run.user, run.conf),
        run.queue,
        keys.strip_numbers(run.name),
        *get_code_signature(run),
    )


def group_runs(runs: Iterable[JobRun]) -> list[RunGroup]:
    """Return one group for each job. A run that appears twice counts once."""
    groups: dict[object, RunGroup] = {}
    seen_job_ids: set[str] = set()
    for run in runs:
        if run.job_id not in seen_job_ids:
            seen_job_ids.add(run.job_id)
            groups.setdefault(get_group_key(run), RunGroup()).add(run)
    return list(groups.values())
