"""Settings that fail a job, or will once it uses all the heap that they allow."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from simulator.hadoop.cluster import Cluster
from simulator.hadoop.conf_values import Conf
from simulator.hadoop.failures import Role
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings
from simulator.hadoop.mapreduce.limits import Limit, LimitViolation, check_limits
from simulator.hadoop.mapreduce.parameters import PARAMETERS, ROLES
from simulator.hadoop.mapreduce.records import JobRun
from simulator.hadoop.parameter import Settings
from simulator.mapreduce.risk import MAX_ESTIMATED_RISK
from simulator.mapreduce.workload import MemoryPeaks, Workload
from tuner.engines.mapreduce.diagnostics.fixes import Fix, FixBuilder
from tuner.tuning.descriptions.findings import Finding, FindingKind

_NATIVE_MEMORY_MB = 120  # that a JVM needs beside its heap
_MIN_RISK = 0.05

# The parameters that each limit constrains. {role} stands for the violation's.
_LIMITED_PARAMETERS = {
    Limit.SORT_BUFFER_IN_HEAP: ("sort_mb", "map_heap_mb"),
    Limit.MAX_SORT_BUFFER: ("sort_mb",),
    Limit.SHUFFLE_MERGE_THRESHOLD: ("shuffle_segment", "shuffle_merge"),
    Limit.MIN_SHUFFLE_BUFFER: ("shuffle_buffer",),
    Limit.MAX_CONTAINER: ("{role}_memory_mb",),
    Limit.MIN_HEAP: ("{role}_heap_mb",),
    Limit.MAX_VCORES: ("{role}_vcores",),
    Limit.NODE_CAPACITY: ("{role}_memory_mb", "master_memory_mb"),
}
# A task with one of these out of its range fails, or never ends.
_RANGE_CHECKED_PARAMETERS = (
    "sort_mb",
    "spill_percent",
    "parallel_copies",
    "shuffle_buffer",
    "shuffle_segment",
    "reduce_buffer",
)


class SettingProblem(NamedTuple):
    kind: Limit | None  # None for a value that is out of its own range
    role: Role
    description: str  # a clause that names the keys and their values
    risk: float  # 1 if the job is certain to fail, else a rough grade
    fix: Fix

    def describe(self) -> str:
        """Return the description and the fix as sentences."""
        return f"{self.description[0].upper()}{self.description[1:]}. {self.fix.text}"


def build_problem(
    violation: LimitViolation, risk: float, conf: Conf, cluster: Cluster
) -> SettingProblem:
    """Return `violation` with the values that cause it in `conf`, and its fix."""
    settings = get_effective_settings(conf)
    values = [
        _format_setting(name.format(role=violation.role), settings)
        for name in _LIMITED_PARAMETERS.get(violation.kind, ())
    ]
    description = violation.description
    if values:
        description += f" ({', '.join(values)})"
    fix = FixBuilder(conf, cluster).fix_violation(violation)
    return SettingProblem(violation.kind, violation.role, description, risk, fix)


def find_limit_problems(conf: Conf, cluster: Cluster) -> list[SettingProblem]:
    """Return the limits that `conf` violates on `cluster`, whatever the job and its collector."""
    problems = list(_find_range_problems(conf, cluster))
    for problem in problems:
        conf = {**conf, **problem.fix.settings}
    checked = check_limits(get_effective_settings(conf), cluster, generational=False)
    violations = [violation for violation, occurs in checked.items() if occurs]
    if any(violation.kind == Limit.MAX_SORT_BUFFER for violation in violations):
        # Its fix also makes the buffer fit the heap.
        violations = [other for other in violations if other.kind != Limit.SORT_BUFFER_IN_HEAP]
    return problems + [build_problem(violation, 1, conf, cluster) for violation in violations]


def _find_range_problems(conf: Conf, cluster: Cluster) -> Iterator[SettingProblem]:
    settings = get_effective_settings(conf)
    if not settings["reduces"]:
        return
    for name in _RANGE_CHECKED_PARAMETERS:
        parameter = PARAMETERS[name]
        if isinstance(parameter.default, float) and not 0 <= settings[name] <= 1:
            expected = "a fraction from 0 to 1"
        elif settings[name] < parameter.min_value:
            expected = f"at least {parameter.min_value}"
        else:
            continue
        description = f"tasks cannot run unless {parameter.key} is {expected}, not {settings[name]}"
        fix = FixBuilder(conf, cluster).fix_value(name)
        yield SettingProblem(None, parameter.role or Role.MAP, description, 1, fix)


def find_oversized_heaps(
    conf: Conf, cluster: Cluster, peaks: Mapping[str, MemoryPeaks], is_uber: bool = False
) -> list[SettingProblem]:
    """Return a problem for each heap that is at least as large as its container.

    Hadoop accepts such a heap, and the job succeeds until a JVM grows into it. `peaks` are by task
    kind, and may be empty.
    """
    settings = get_effective_settings(conf)
    problems = []
    for role in ROLES:
        if (is_uber and role != Role.AM) or (role == Role.REDUCE and not settings["reduces"]):
            continue
        heap_mb = settings[f"{role}_heap_mb"]
        granted_mb = cluster.scheduler.get_granted_mb(settings[f"{role}_memory_mb"])
        if heap_mb < granted_mb:
            continue
        subject = "ApplicationMaster" if role == Role.AM else role
        description = (
            f"the {subject}'s heap ({_format_setting(f'{role}_heap_mb', settings)}) does not fit "
            f"its container ({_format_setting(f'{role}_memory_mb', settings)}), so YARN kills "
            "the JVM once it uses that heap"
        )
        excess_share = (heap_mb + _NATIVE_MEMORY_MB - granted_mb) / heap_mb
        risk = round(min(max(excess_share, _MIN_RISK), MAX_ESTIMATED_RISK), 2)
        peak_heap_mb = peaks[role].heap if role in peaks else 0
        fix = FixBuilder(conf, cluster).fit_heap_to_container(role, peak_heap_mb)
        problems.append(SettingProblem(Limit.PHYSICAL_MEMORY, role, description, risk, fix))
    return problems


def find_unsafe_settings(
    run: JobRun, workload: Workload, cluster: Cluster, recommended: Mapping[str, str]
) -> Iterator[Finding]:
    """Yield a finding for each oversized heap of `run`, with a fix on top of `recommended`."""
    problems = find_oversized_heaps(workload.conf, cluster, workload.peaks, run.uber)
    if not problems:
        return
    conf = {**workload.conf, **recommended}
    remaining = {
        problem.role: problem.fix
        for problem in find_oversized_heaps(conf, cluster, workload.peaks, run.uber)
    }
    for problem in problems:
        fix = remaining.get(problem.role, Fix("The recommended settings correct this."))
        yield Finding(
            FindingKind.UNSAFE_SETTING, problem._replace(fix=fix).describe(), fix.settings
        )


def _format_setting(name: str, settings: Settings) -> str:
    parameter = PARAMETERS[name]
    if parameter.flag:
        return f"-Xmx{settings[name]}m in {parameter.key}"
    return f"{parameter.key}={settings[name]}"
