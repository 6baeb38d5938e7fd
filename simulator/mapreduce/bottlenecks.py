"""Which resource limits each phase of a job: the one that saves most time if it is doubled."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum

import numpy as np

from simulator.hadoop.cluster import Cluster
from simulator.mapreduce.dataflow.job_flow import Dataflow
from simulator.mapreduce.model import Profile
from simulator.mapreduce.priors import Rates, build_rates
from simulator.mapreduce.timeline import compute_timeline


class Resource(StrEnum):
    """The values are shown in JSON."""

    CPU = "cpu"
    DISK = "disk"
    NETWORK = "network"
    CONTAINERS = "containers"
    JOB_WAITS = "job waits"  # its code spends time off the CPU, as for a remote service


type Bottlenecks = dict[str, list[Resource]]  # by phase, the most likely first

_RATE_FACTORS: dict[Resource, dict[str, float]] = {
    Resource.CPU: {"cpu_time_factor": 0.5},
    Resource.DISK: {"disk_mb_s": 2},
    Resource.NETWORK: {"network_mb_s": 2},
    Resource.CONTAINERS: {},
    Resource.JOB_WAITS: {"map_wait": 0.5, "reduce_wait": 0.5},
}
_NODE_FIELDS = {
    Resource.DISK: ("disk_read_mb_s", "disk_write_mb_s"),
    Resource.NETWORK: ("network_mb_s",),
    Resource.CONTAINERS: ("memory_mb", "vcores"),
}
_CONTAINER_SHARE = 0.8  # of the saving from faster cores
_MIN_PROBABILITY = 0.25


def find_bottlenecks(profile: Profile, cluster: Cluster, flow: Dataflow) -> Bottlenecks:
    """Return the limiting resources of the maps and of any reducers, for the one row of `flow`.

    A phase has several if the job's runs cannot tell them apart.
    """
    rates = build_rates(profile.ensemble)
    timeline = compute_timeline(profile.workload, cluster, flow, rates)
    doubled = {
        resource: compute_timeline(
            profile.workload, _double_nodes(cluster, resource), flow, _double_rates(rates, resource)
        )
        for resource in Resource
    }
    bottlenecks = {}
    for phase in ("maps", "reduces") if flow.settings["reduces"].item() else ("maps",):
        savings_s = {
            resource: np.ravel(getattr(timeline, phase) - getattr(other, phase))
            for resource, other in doubled.items()
        }
        votes = Counter(
            _select_resource({resource: values[row] for resource, values in savings_s.items()})
            for row in range(len(profile.ensemble))
        )
        bottlenecks[phase] = [
            resource
            for rank, (resource, count) in enumerate(votes.most_common())
            if rank == 0 or count >= _MIN_PROBABILITY * votes.total()
        ]
    return bottlenecks


def _select_resource(savings_s: Mapping[Resource, float]) -> Resource:
    """Return the resource that saves most, where containers can only replace the CPU.

    Tasks that wait for containers beside idle cores gain as much from faster cores. More container
    memory also means more page cache, which must not hide a slow disk.
    """
    candidates = [resource for resource in savings_s if resource is not Resource.CONTAINERS]
    resource = max(candidates, key=lambda candidate: savings_s[candidate])
    lacks_containers = savings_s[Resource.CONTAINERS] > _CONTAINER_SHARE * savings_s[Resource.CPU]
    return Resource.CONTAINERS if resource is Resource.CPU and lacks_containers else resource


def _double_rates(rates: Rates, resource: Resource) -> Rates:
    factors = _RATE_FACTORS[resource]
    return {name: values * factors.get(name, 1) for name, values in rates.items()}


def _double_nodes(cluster: Cluster, resource: Resource) -> Cluster:
    """Return `cluster` with twice as much of `resource`, wherever it states an amount."""
    names = _NODE_FIELDS.get(resource, ())
    nodes = tuple(
        replace(node, **{name: 2 * getattr(node, name) for name in names if getattr(node, name)})
        for node in cluster.nodes
    )
    if resource is Resource.NETWORK and cluster.uplink_mb_s:
        cluster = replace(cluster, uplink_mb_s=2 * cluster.uplink_mb_s)
    return replace(cluster, nodes=nodes)
