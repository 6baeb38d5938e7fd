"""Reads one queue's limits from the ResourceManager's scheduler tree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from connectors.http.json_values import (
    JsonObject,
    get_object,
    get_objects,
    parse_float,
    parse_string,
)
from simulator.hadoop.conf_values import Conf, get_string, get_typed_value, parse_memory_mb

DEFAULT_PARTITION = ""

_CAPACITY_PREFIX = "yarn.scheduler.capacity"
_RESOURCE_ENTRY = re.compile(r"([\w-]+)\s*=\s*(\w+)")


@dataclass(frozen=True)
class MaximumAllocation:
    """The largest container of a queue. None means that the cluster's maximum applies."""

    memory_mb: int | None = None
    vcores: int | None = None


@dataclass(frozen=True)
class Queue:
    """A queue of the capacity or the fair scheduler.

    `info` is its entry in /ws/v1/cluster/scheduler. For a queue that placement rules create on
    demand, it is that of the nearest ancestor, whose limits the queue inherits. `lineage` holds
    that entry and those of all its ancestors.
    """

    path: str
    lineage: list[JsonObject]
    is_capacity: bool

    @property
    def info(self) -> JsonObject:
        return self.lineage[0]

    def get_maximum_allocation(self, capacity_conf: Conf) -> MaximumAllocation | None:
        """Return the queue's own maximum, or None if neither source can tell.

        Older capacity schedulers do not report it, so it is read from `capacity_conf`, the
        properties of capacity-scheduler.xml.
        """
        field = "maximumAllocation" if self.is_capacity else "maxContainerAllocation"
        if reported := get_object(self.info, field):
            return MaximumAllocation(
                _parse_limit(reported.get("memory")), _parse_limit(reported.get("vCores"))
            )
        if not self.is_capacity:  # a fair scheduler that reports none has none
            return MaximumAllocation()
        # A client's copy of the file may be a stub that describes other queues.
        parent_path, _, name = self.path.rpartition(".")
        siblings = get_string(capacity_conf, f"{_CAPACITY_PREFIX}.{parent_path}.queues")
        if name not in map(str.strip, siblings.split(",")):
            return None
        maximums = [_read_maximum(capacity_conf, path) for path in _list_ancestry(self.path)]
        return MaximumAllocation(
            next(filter(None, (maximum.memory_mb for maximum in maximums)), None),
            next(filter(None, (maximum.vcores for maximum in maximums)), None),
        )

    def get_default_partition(self, capacity_conf: Conf) -> str:
        """Return the node label of the jobs that name none."""
        if "capacities" in self.info:  # from 2.8, which also reports the label
            return parse_string(self.info.get("defaultNodeLabelExpression")).strip()
        configured = (
            get_string(capacity_conf, f"{_CAPACITY_PREFIX}.{path}.default-node-label-expression")
            for path in _list_ancestry(self.path)
        )
        return next(filter(None, configured), DEFAULT_PARTITION)

    def get_share(self, partition: str, partition_mb: int) -> float:
        """Return the share of the `partition_mb` in `partition` that one job may hold."""
        entries = get_objects(self.info, "capacities", "queueCapacitiesByPartition")
        by_partition = {parse_string(entry.get("partitionName")): entry for entry in entries}
        capacities = by_partition.get(partition, self.info)
        guaranteed = (parse_float(capacities.get("absoluteCapacity")) or 0) / 100
        maximum = (parse_float(capacities.get("absoluteMaxCapacity")) or 0) / 100
        # One job has one user, whom a capacity queue limits to a multiple of its guarantee.
        user_limit = guaranteed * (parse_float(self.info.get("userLimitFactor")) or 0)
        # A fair queue reports its own maximum, although each ancestor's limits it too.
        fair_shares = [
            (parse_float(get_object(info, "maxResources").get("memory")) or 0) / partition_mb
            for info in self.lineage
        ]
        limits = (1.0, maximum, user_limit, *fair_shares)
        return min(limit for limit in limits if limit > 0)


def find_queue(scheduler_info: JsonObject, name: str) -> Queue:
    """Return the queue `name`, which is a full path or the end of a leaf queue's path."""
    is_capacity = "queues" in scheduler_info  # the fair scheduler has rootQueue instead
    root = get_object(scheduler_info, "rootQueue") or scheduler_info
    queues = dict(_walk_queues(root, "root"))
    full_path = name if name.startswith("root.") else f"root.{name}"
    leaf_paths = [path for path, info in queues.items() if not _get_children(info)]
    if full_path not in leaf_paths:
        full_path = next((path for path in leaf_paths if path.endswith(f".{name}")), full_path)
    lineage = [queues[path] for path in _list_ancestry(full_path) if path in queues]
    return Queue(full_path, lineage, is_capacity)


def _get_children(info: JsonObject) -> list[JsonObject]:
    # The fair scheduler wraps its children only from 2.8.
    return (
        get_objects(info, "queues", "queue")
        or get_objects(info, "childQueues", "queue")
        or get_objects(info, "childQueues")
    )


def _walk_queues(info: JsonObject, path: str) -> Iterator[tuple[str, JsonObject]]:
    yield path, info
    for child in _get_children(info):
        # The fair scheduler's queueName is a full path.
        child_name = parse_string(child.get("queueName")).rpartition(".")[2]
        yield from _walk_queues(child, f"{path}.{child_name}")


def _list_ancestry(path: str) -> list[str]:
    """Return `path` and the paths of its ancestors, nearest first."""
    names = path.split(".")
    return [".".join(names[:length]) for length in range(len(names), 0, -1)]


def _parse_limit(value: Any) -> int | None:
    number = parse_float(value) or 0
    return int(number) if number >= 1 else None


def _read_maximum(capacity_conf: Conf, path: str) -> MaximumAllocation:
    """Return the maximum that is set on the queue `path` itself."""
    key = f"{_CAPACITY_PREFIX}.{path}.maximum-allocation"
    # This form, such as "memory-mb=4Gi,vcores=2", overrides the two older keys.
    if resources := dict(_RESOURCE_ENTRY.findall(get_string(capacity_conf, key))):
        memory = resources.get("memory-mb", resources.get("memory", ""))
        return MaximumAllocation(parse_memory_mb(memory), _parse_limit(resources.get("vcores")))
    return MaximumAllocation(
        _parse_limit(get_typed_value(capacity_conf, f"{key}-mb", -1)),
        _parse_limit(get_typed_value(capacity_conf, f"{key}-vcores", -1)),
    )
