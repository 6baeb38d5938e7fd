"""Infers a cluster from job histories, for when YARN cannot be asked."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from simulator.hadoop.cluster import Cluster, NodeClass, Scheduler
from simulator.hadoop.conf_values import get_typed_value
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import (
    get_effective_settings,
    infer_hadoop_version,
)
from simulator.hadoop.mapreduce.records import MAP, REDUCE, JobRun, TaskAttempt

_AM = "master"
_DEFAULT_NODE_MB = 8192
_LOOPBACK_PREFIXES = ("localhost", "127.")


def infer_cluster(runs: Sequence[JobRun]) -> Cluster:
    """Return the cluster of `runs[0]`, as far as it and the other runs on that cluster show it.

    Each size is the largest that one run used, never a sum over runs. If maps had to wait for
    containers, the memory that the job held at once is taken as its queue's share.
    """
    latest = runs[0]
    hostnames = _get_hostnames(latest)
    # A run on other hosts may have had another, short-lived cluster of any size.
    runs = [latest, *(run for run in runs[1:] if hostnames & _get_hostnames(run))]
    scheduler = _infer_scheduler(latest)
    granted_mb = _get_granted_mb(latest)
    node_count = max(count_nodes(run.attempts) for run in runs) or 1
    peak_mb = max(map(_compute_job_peak_mb, runs))
    peak_mb_per_node = _divide_up(peak_mb, node_count * scheduler.step_mb) * scheduler.step_mb

    node_mb = max(
        _get_positive(latest, keys.NODE_MEMORY, _DEFAULT_NODE_MB),
        peak_mb_per_node,
        granted_mb[_AM],
        *map(get_observed_node_mb, runs),
    )
    vcores = _get_positive(latest, "yarn.nodemanager.resource.cpu-vcores", NodeClass.vcores)
    if scheduler.counts_vcores:
        maps_per_node = _divide_up(peak_mb_per_node, granted_mb[MAP])
        vcores = max(vcores, maps_per_node * get_effective_settings(latest.conf)["map_vcores"])
    queue_share = 1.0
    had_waiting_maps = any(map(_had_waiting_maps, runs))
    if had_waiting_maps:
        queue_share = min(peak_mb / (node_mb * node_count), 1.0)
    is_local = bool(hostnames) and all(name.startswith(_LOOPBACK_PREFIXES) for name in hostnames)
    return Cluster(
        nodes=(NodeClass(node_count, node_mb, vcores),),
        scheduler=scheduler,
        racks=max(map(_count_racks, runs)) or 1,
        queue_share=queue_share,
        hosts=1 if is_local else None,
        hadoop_version=infer_hadoop_version(latest.conf),
        inferred=True,
        may_be_larger=not (had_waiting_maps or is_local),
    )


def get_hostname(attempt: TaskAttempt) -> str:
    """Return the host of `attempt` without the NodeManager's port, which a restart changes."""
    hostname, separator, port = attempt.host.rpartition(":")
    return hostname if separator and port.isdigit() else attempt.host


def count_nodes(attempts: Iterable[TaskAttempt]) -> int:
    """Return the number of NodeManagers that ran `attempts`, which are of one run.

    Two ports of one host are two NodeManagers only if they were in use at the same time.
    """
    attempts_by_address = _group_by_address(attempts)
    lifetimes_by_host: dict[str, list[tuple[int, int, int]]] = {}
    for address, node_attempts in attempts_by_address.items():
        hostname = get_hostname(node_attempts[0])
        lifetimes = lifetimes_by_host.setdefault(hostname, [])
        if address != hostname:  # an attempt that never ended has no port
            start_ms = min(attempt.start_ms for attempt in node_attempts)
            finish_ms = max(attempt.finish_ms for attempt in node_attempts)
            lifetimes.append((start_ms, finish_ms, 1))
    return sum(max(_compute_peak(lifetimes), 1) for lifetimes in lifetimes_by_host.values())


def get_observed_node_mb(run: JobRun) -> int:
    """Return the most memory that the tasks of `run` held on one node at once."""
    granted_mb = _get_granted_mb(run)
    attempts_by_address = _group_by_address(run.attempts)
    return max(
        (_compute_peak_mb(attempts, granted_mb) for attempts in attempts_by_address.values()),
        default=0,
    )


def compute_memory_gb_s(run: JobRun) -> float:
    """Return the GB-seconds that the containers of `run` held, with the ApplicationMaster's."""
    granted_mb = _get_granted_mb(run)
    task_mb_s = 0.0
    if not run.uber:
        task_mb_s = sum(granted_mb[attempt.kind] * attempt.duration_s for attempt in run.attempts)
    am_s = max((run.runtime_s or 0) - run.queued_s, 0)
    return (task_mb_s + granted_mb[_AM] * am_s) / 1024


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def _get_positive(run: JobRun, key: str, default: int) -> int:
    """Return the value of `key`, or `default` where it is unset or left to auto-detection."""
    value: int = get_typed_value(run.conf, key, -1)
    return value if value > 0 else default


def _get_hostnames(run: JobRun) -> set[str]:
    return set(map(get_hostname, run.attempts))


def _count_racks(run: JobRun) -> int:
    return len({attempt.rack for attempt in run.attempts if attempt.rack})


def _group_by_address(attempts: Iterable[TaskAttempt]) -> dict[str, list[TaskAttempt]]:
    attempts_by_address = defaultdict(list)
    for attempt in attempts:
        attempts_by_address[attempt.host].append(attempt)
    return attempts_by_address


def _get_granted_mb(run: JobRun) -> dict[str, int]:
    """Return the container size of each role."""
    settings = get_effective_settings(run.conf)
    scheduler = Scheduler.from_conf(run.conf)
    return {
        role: scheduler.get_granted_mb(settings[f"{role}_memory_mb"]) for role in (MAP, REDUCE, _AM)
    }


def _compute_peak(intervals: Iterable[tuple[int, int, int]]) -> int:
    """Return the largest sum of weights at one time, from (start, end, weight) tuples."""
    events = []
    for start, end, weight in intervals:
        events += [(start, weight), (end, -weight)]
    return max(accumulate(change for _, change in sorted(events)), default=0)


def _compute_peak_mb(attempts: Iterable[TaskAttempt], granted_mb: Mapping[str, int]) -> int:
    return _compute_peak(
        (attempt.start_ms, attempt.finish_ms, granted_mb[attempt.kind]) for attempt in attempts
    )


def _compute_job_peak_mb(run: JobRun) -> int:
    granted_mb = _get_granted_mb(run)
    return _compute_peak_mb(run.attempts, granted_mb) + granted_mb[_AM]


def _had_waiting_maps(run: JobRun) -> bool:
    """Return whether a map started only after another ended, with no running limit to cause it."""
    maps = run.get_successful_attempts(MAP)
    if run.uber or not maps or get_effective_settings(run.conf)["map_limit"] > 0:
        return False
    return max(task.start_ms for task in maps) > min(task.finish_ms for task in maps)


def _infer_scheduler(run: JobRun) -> Scheduler:
    """Return the recorded scheduler, with limits raised to what ran: a client's may be stale."""
    recorded = Scheduler.from_conf(run.conf)
    settings = get_effective_settings(run.conf)
    granted_mb = _get_granted_mb(run)
    roles = [_AM, *{attempt.kind for attempt in run.attempts}]
    return replace(
        recorded,
        maximum_mb=max(recorded.maximum_mb, *(granted_mb[role] for role in roles)),
        maximum_vcores=max(
            recorded.maximum_vcores, *(settings[f"{role}_vcores"] for role in roles)
        ),
    )
