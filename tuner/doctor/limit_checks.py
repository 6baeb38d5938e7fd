"""Checks that a job with the site's settings can run: heaps, buffers, containers and nodes."""

from collections.abc import Iterator

from connectors.config.reader import SiteConf
from simulator.hadoop.cluster import Cluster, NodeClass, Scheduler
from simulator.hadoop.conf_values import Conf, get_typed_value
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import get_jvm_rejection_reason
from simulator.hadoop.mapreduce.limits import Limit
from simulator.hadoop.mapreduce.parameters import INT_MAX, PARAMETERS, ROLES
from tuner.doctor.check import Check, Status
from tuner.engines.mapreduce.diagnostics.unsafe_settings import (
    SettingProblem,
    find_limit_problems,
    find_oversized_heaps,
)

_NAME = "memory"
# The limits that depend on the cluster, and the key of the scheduler's maximum for each.
_CLUSTER_LIMIT_KEYS: dict[Limit | None, str] = {
    Limit.MAX_CONTAINER: "yarn.scheduler.maximum-allocation-mb",
    Limit.MAX_VCORES: "yarn.scheduler.maximum-allocation-vcores",
    Limit.NODE_CAPACITY: keys.NODE_MEMORY,
}


def check_job_settings(settings: Conf) -> Iterator[Check]:
    """Yield a failed check for each of `settings` that fails jobs on any cluster."""
    conf = _add_reducers(settings)
    rejections = {role: get_jvm_rejection_reason(conf, role) for role in ROLES}
    for role, reason in rejections.items():
        if reason:
            key = PARAMETERS[f"{role}_heap_mb"].key
            yield Check("JVM options", Status.FAILED, f"{key}: {reason}", f"Correct {key}")
    cluster = _build_configured_cluster(conf)
    for problem in (*find_limit_problems(conf, cluster), *find_oversized_heaps(conf, cluster, {})):
        if problem.kind not in _CLUSTER_LIMIT_KEYS and not rejections[problem.role]:
            yield Check(_NAME, Status.FAILED, problem.description, problem.fix.text)


def check_configured_limits(site: SiteConf, settings: Conf) -> Iterator[Check]:
    """Yield a check for each container that exceeds a limit in the site files.

    Where they leave the limit at its default, it is a warning: the ResourceManager's own files
    may raise it.
    """
    cluster = _build_configured_cluster(settings)
    is_node_bound = cluster.largest_container_mb < cluster.scheduler.maximum_mb
    for problem in find_cluster_problems(settings, cluster):
        is_certain = _CLUSTER_LIMIT_KEYS[problem.kind] in site.values or (
            is_node_bound and problem.kind == Limit.MAX_CONTAINER
        )
        status = Status.FAILED if is_certain else Status.WARNING
        yield Check(_NAME, status, problem.description, problem.fix.text)


def find_cluster_problems(settings: Conf, cluster: Cluster) -> list[SettingProblem]:
    """Return the containers of `settings` that `cluster` cannot allocate."""
    problems = find_limit_problems(_add_reducers(settings), cluster)
    return [problem for problem in problems if problem.kind in _CLUSTER_LIMIT_KEYS]


def _add_reducers(settings: Conf) -> Conf:
    """Return `settings` for a job that has reducers, as jobs set that number themselves."""
    return {**settings, PARAMETERS["reduces"].key: "1"}


def _build_configured_cluster(settings: Conf) -> Cluster:
    """Return the cluster that the site files describe. Its node count is unknown."""
    node_mb = get_typed_value(settings, keys.NODE_MEMORY, -1)
    node = NodeClass(1, node_mb if node_mb > 0 else INT_MAX)
    return Cluster((node,), Scheduler.from_conf(settings), inferred=True)
