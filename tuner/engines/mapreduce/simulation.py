"""Simulates one job under given settings, input size and cluster."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from simulator.errors import UsageError
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.conf_values import Conf, parse_size_bytes
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings, render_settings
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.mapreduce.records import MAP, REDUCE
from simulator.hadoop.parameter import Settings
from simulator.mapreduce.bottlenecks import Bottlenecks, find_bottlenecks
from simulator.mapreduce.costs import TaskCost, compute_compression
from simulator.mapreduce.dataflow.counters import compute_counters
from simulator.mapreduce.dataflow.job_flow import Dataflow, compute_dataflow
from simulator.mapreduce.model import (
    Profile,
    compute_range_80,
)
from simulator.mapreduce.risk import FailureRisk
from simulator.mapreduce.scheduling import sum_over_tasks
from simulator.mapreduce.settings_batch import build_batch
from simulator.mapreduce.timeline import PHASE_NAMES
from simulator.mapreduce.workload import Workload
from simulator.modelling.batch import Array
from tuner.engines.mapreduce.diagnostics.unsafe_settings import (
    SettingProblem,
    build_problem,
    find_oversized_heaps,
)

MAX_INPUT_FACTOR = 1e9
# Added to the standard deviation of the log runtime for each doubling of the input or the nodes.
_LOG_STD_PER_DOUBLING = 0.03
_MIN_REPORTED_RISK = 0.005


@dataclass(frozen=True)
class TaskCpu:
    """CPU seconds over all tasks of one kind. The field names are JSON keys."""

    jvm_start: float
    user_code: float
    sorting_and_moving: float


@dataclass(frozen=True)
class Performance:
    """The field names are JSON keys."""

    runtime_s: float
    runtime_range_s: tuple[float, float]  # holds 80% of runs
    memory_gb_s: float
    phases_s: Mapping[str, float]  # by PHASE_NAMES
    task_cpu_s: Mapping[str, TaskCpu]  # by task kind
    bottlenecks: Bottlenecks


@dataclass(frozen=True)
class Simulation:
    performance: Performance | None  # None if the job is certain to fail
    failure_risk: float
    failure_causes: Sequence[str]  # each with its fix, the most likely first
    uber: bool
    node_count: int
    counters: Mapping[str, int]
    notes: Sequence[str]

    @property
    def map_count(self) -> int:
        return self.counters["TOTAL_LAUNCHED_MAPS"]

    @property
    def reduce_count(self) -> int:
        return self.counters["TOTAL_LAUNCHED_REDUCES"]

    def to_json(self) -> dict[str, Any]:
        """Return the object of `simulate --json`."""
        record = {
            "state": "SUCCEEDED" if self.performance else "FAILED",
            "failure_risk": self.failure_risk,
            "failure_causes": list(self.failure_causes),
            "runtime_s": None,
            "memory_gb_s": None,
            "maps": self.map_count,
            "reduces": self.reduce_count,
            "uber": self.uber,
            "nodes": self.node_count,
            "counters": dict(self.counters),
            "notes": list(self.notes),
        }
        if self.performance:
            record |= asdict(self.performance)
        return record


def parse_input_factor(text: str, input_bytes: int) -> float:
    """Return the ratio of `--size` to `input_bytes`. `text` is a size (10GB) or a multiple (3x)."""
    normalized = text.strip().lower()
    factor = np.nan
    if normalized.endswith("x"):
        try:
            factor = float(normalized.removesuffix("x"))
        except ValueError:
            factor = np.nan
    elif normalized[-1:].isalpha() and (size := parse_size_bytes(normalized)) is not None:
        if not input_bytes:
            raise UsageError("this job reads no input, so --size takes a multiple such as 2x")
        factor = size / input_bytes
    if not 1 / MAX_INPUT_FACTOR <= factor <= MAX_INPUT_FACTOR:
        raise UsageError(
            "--size takes a size such as 10GB or a multiple such as 3x, within a billion times "
            f"the job's own input; not {text!r}"
        )
    return factor


def simulate_job(
    profile: Profile,
    origin: Cluster,
    cluster: Cluster,
    overrides: Mapping[str, str],
    input_factor: float = 1,
) -> Simulation:
    """Simulate the job of `profile`, which was fitted on `origin`, on `cluster`.

    `overrides` maps Hadoop keys to new values, and `input_factor` multiplies the input.
    """
    changes, notes = _resolve_overrides(profile.workload, overrides, cluster)
    risk = FailureRisk(profile.workload, cluster)  # its peaks are those of the unscaled input
    observed_task_count = _count_tasks(compute_dataflow(profile.workload, {}))
    if input_factor != 1:
        profile = replace(profile, workload=profile.workload.scale_input(input_factor))
    workload = profile.workload
    batch = build_batch([changes])
    flow = compute_dataflow(workload, batch)
    conf = {**workload.conf, **render_settings(changes, workload.conf)}
    problems = [
        *_find_violations(risk, flow, conf, cluster),
        *find_oversized_heaps(conf, cluster, workload.peaks, is_uber=bool(flow.uber[0])),
    ]
    problems.sort(key=lambda problem: -problem.risk)
    failure_risk = problems[0].risk if problems else 0.0

    for key in _find_ineffective_keys(profile, cluster, changes):
        notes.append(f"{key} changes nothing here, taken alone.")
    for missing in workload.missing_data:
        notes.append(f"The history has no {missing}, so the range is wider.")

    performance = None
    if failure_risk < 1:
        node_factor = cluster.node_count / origin.node_count
        doubling_count = abs(np.log2(input_factor)) + abs(np.log2(node_factor))
        performance = _predict_performance(profile, cluster, flow, doubling_count)
        task_factor = math.ceil(_count_tasks(flow) / observed_task_count)
        if cluster.may_be_larger and task_factor > 1:
            nodes = tuple(replace(node, count=node.count * task_factor) for node in cluster.nodes)
            larger = replace(cluster, nodes=nodes)
            best_case = _predict_performance(profile, larger, flow, doubling_count)
            ends_s = (*performance.runtime_range_s, *best_case.runtime_range_s)
            performance = replace(performance, runtime_range_s=(min(ends_s), max(ends_s)))
            notes.append(
                f"The job used {cluster.node_count:,} node(s) and waited for none, so the cluster "
                f"may have any number. On {larger.node_count:,} it would take "
                f"{best_case.runtime_s:,.1f} s, and the range covers both. To narrow it, give "
                "--cluster."
            )
    compression_ratio = compute_compression(flow.settings, profile.rates).ratio
    return Simulation(
        performance=performance,
        failure_risk=failure_risk,
        failure_causes=[problem.describe() for problem in problems],
        uber=bool(flow.uber[0]),
        node_count=cluster.node_count,
        counters=compute_counters(workload, batch, compression_ratio.item()),
        notes=notes,
    )


def _count_tasks(flow: Dataflow) -> float:
    """Return the task count of the larger phase, for the one row of `flow`."""
    return float(max(flow.map_count.sum(), flow.reduce_count.sum()))


def _resolve_overrides(
    workload: Workload, overrides: Mapping[str, str], cluster: Cluster
) -> tuple[dict[str, Any], list[str]]:
    """Return the parameter values that `overrides` change, and notes on those that cannot apply."""
    baseline = workload.settings
    requested = get_effective_settings({**workload.conf, **overrides})
    changes = {name: value for name, value in requested.items() if value != baseline[name]}
    if "reduces" in changes and not (changes["reduces"] and baseline["reduces"]):
        raise UsageError("going to or from 0 reducers makes another job, which no run has shown")
    notes = []
    for name in list(changes):
        parameter = PARAMETERS[name]
        if cluster.hadoop_version and cluster.hadoop_version < parameter.min_hadoop_version:
            notes.append(f"This Hadoop is too old for {parameter.key}, and ignores it.")
            del changes[name]
        elif parameter.key in workload.pinned and name != "maps_hint":
            source = workload.pinned[parameter.key]
            notes.append(f"{parameter.key} is fixed ({source}), so it must be changed there.")
    return changes, list(dict.fromkeys(notes))


def _find_violations(
    risk: FailureRisk, flow: Dataflow, conf: Conf, cluster: Cluster
) -> list[SettingProblem]:
    problems = []
    for violation, grades in risk.estimate_violations(flow).items():
        grade = float(np.max(grades))
        if grade >= _MIN_REPORTED_RISK:
            problems.append(build_problem(violation, round(grade, 2), conf, cluster))
    return problems


def _find_ineffective_keys(profile: Profile, cluster: Cluster, changes: Settings) -> list[str]:
    """Return the keys whose change has no effect, such as a codec while compression is off."""
    baseline = profile.workload.settings
    reverted_rows = [{**changes, name: baseline[name]} for name in changes]
    flow = compute_dataflow(profile.workload, build_batch([changes, *reverted_rows]))
    timeline = profile.simulate(cluster, flow).times
    metrics = np.vstack([timeline.runtime_s, timeline.memory_gb_s])
    unchanged = np.isclose(metrics[:, 1:], metrics[:, :1], rtol=1e-9, atol=0).all(axis=0)
    keys = [PARAMETERS[name].key for name in changes]
    effective_keys = {key for key, same in zip(keys, unchanged, strict=True) if not same}
    return sorted(set(keys) - effective_keys)


def _predict_performance(
    profile: Profile, cluster: Cluster, flow: Dataflow, doubling_count: float
) -> Performance:
    """Predict one row. `doubling_count` is how far input and nodes are from the measured run."""
    stage = profile.simulate(cluster, flow)
    timeline = stage.times
    prediction = stage.prediction
    log_std = np.hypot(
        profile.estimate_uncertainty(cluster, flow.requested_settings),
        _LOG_STD_PER_DOUBLING * doubling_count,
    )
    low_s, high_s = compute_range_80(prediction.runtime_s, log_std)
    residual_factor = prediction.runtime_s.item() / timeline.runtime_s.item()
    return Performance(
        runtime_s=round(prediction.runtime_s.item(), 2),
        runtime_range_s=(round(low_s.item(), 2), round(high_s.item(), 2)),
        memory_gb_s=round(prediction.memory_gb_s.item(), 1),
        phases_s={
            name: round(getattr(timeline, name).item() * residual_factor, 2) for name in PHASE_NAMES
        },
        task_cpu_s={
            MAP: _sum_task_cpu(flow.map_count, timeline.map_cost),
            REDUCE: _sum_task_cpu(flow.reduce_count, timeline.reduce_cost),
        },
        bottlenecks=find_bottlenecks(profile, cluster, flow),
    )


def _sum_task_cpu(task_counts: Array, cost: TaskCost) -> TaskCpu:
    def sum_seconds(seconds: Array) -> float:
        return float(round(sum_over_tasks(task_counts, seconds).item(), 1))

    return TaskCpu(
        jvm_start=sum_seconds(cost.jvm_start + cost.warm_up),
        user_code=sum_seconds(cost.processing - cost.framework),
        sorting_and_moving=sum_seconds(cost.framework),
    )
