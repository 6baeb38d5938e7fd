"""Groups a history into the job variants that a default must suit."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

from simulator.hadoop.failures import Failure
from simulator.hadoop.mapreduce.parameters import PARAMETERS, TASK_ROLES
from simulator.hadoop.mapreduce.peak_memory import get_attempt_memory
from simulator.hadoop.mapreduce.records import JobRun
from simulator.mapreduce.calibration.workload_extraction import get_input_bytes
from simulator.units import MB
from tuner.advice.run_groups import RunGroup, get_group_key
from tuner.cluster_defaults.inheritance import DEFAULT_KEYS, get_overridden_keys

_INPUT_BUCKET_RATIO = 4
_MIN_BUCKET_BYTES = 16 * MB
_REDUCER_COUNT_KEY = PARAMETERS["reduces"].key  # Hive and Pig choose its value for each run


@dataclass
class JobVariant:
    """The runs of one job that set the same keys themselves, and had inputs of similar size."""

    runs: RunGroup = field(default_factory=RunGroup)
    failures: set[Failure] = field(default_factory=set)  # in any variant of the job
    _peaks_by_role: dict[str, tuple[float, JobRun]] = field(default_factory=dict)

    def add_run(self, run: JobRun) -> None:
        self.runs.add(run)
        self.failures.update(run.list_failures())
        if not run.complete:
            return
        for role in TASK_ROLES:
            attempts = run.get_successful_attempts(role)
            peak_mb = max((get_attempt_memory(each).physical_mb for each in attempts), default=0)
            previous_peak_mb, _ = self._peaks_by_role.get(role, (0, run))
            if peak_mb > previous_peak_mb:
                self._peaks_by_role[role] = peak_mb, run

    @property
    def representative_runs(self) -> list[JobRun]:
        """The newest successful runs, and the highest-memory ones, however old."""
        runs = [*self.runs.succeeded, *(run for _, run in self._peaks_by_role.values())]
        return list({run.job_id: run for run in runs}.values())


def group_variants(runs: Iterable[JobRun]) -> list[JobVariant]:
    """Return the variants of each job. A job that never succeeded has one."""
    jobs: dict[Hashable, dict[Hashable, JobVariant]] = defaultdict(lambda: defaultdict(JobVariant))
    for run in runs:
        variant_key = _get_variant_key(run) if run.complete else None
        jobs[get_group_key(run)][variant_key].add_run(run)
    result = []
    for variants_by_key in jobs.values():
        variants = list(variants_by_key.values())
        failures = {failure for variant in variants for failure in variant.failures}
        successful_variants = [variant for variant in variants if variant.runs.succeeded]
        result += [
            replace(variant, failures=failures) for variant in successful_variants or variants
        ]
    return result


def _get_variant_key(run: JobRun) -> Hashable:
    overrides = frozenset(
        (key, None if key == _REDUCER_COUNT_KEY else run.conf.get(key))
        for key in DEFAULT_KEYS & get_overridden_keys(run)
    )
    relative_size = max(get_input_bytes(run) / _MIN_BUCKET_BYTES, 1)
    return overrides, int(math.log(relative_size, _INPUT_BUCKET_RATIO))
