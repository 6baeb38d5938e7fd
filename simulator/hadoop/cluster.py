"""The nodes that a job runs on, and the scheduler's rules for sharing them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from simulator.hadoop.conf_values import Conf, get_string, get_typed_value, parse_memory_mb


def parse_version(text: str) -> tuple[int, ...]:
    """Return the release in `text`: (2, 6, 0) for 2.6.0-cdh5.16.2."""
    return tuple(map(int, re.findall(r"\d+", text)[:3]))


@dataclass(frozen=True)
class NodeClass:
    """Identical workers. Hardware that is None is unknown, and is fitted to the job's runs."""

    count: int
    memory_mb: int  # what the NodeManager offers to containers
    vcores: int = 8
    cores: int | None = None
    speed: float = 1.0  # of one core, relative to the cluster that the job was measured on
    disk_read_mb_s: float | None = None
    disk_write_mb_s: float | None = None
    network_mb_s: float | None = None


@dataclass(frozen=True)
class Scheduler:
    """YARN's allocation rules in one queue, with Apache's defaults."""

    minimum_mb: int = 1024
    maximum_mb: int = 8192
    step_mb: int = 1024
    maximum_vcores: int = 4
    counts_vcores: bool = False  # the capacity scheduler's default counts memory only
    heartbeat_ms: int = 1000  # of the NodeManagers

    @classmethod
    def from_conf(cls, conf: Conf) -> Scheduler:
        """Return the cluster-wide rules that `conf` states."""
        prefix = "yarn.scheduler"
        is_fair = "FairScheduler" in get_string(conf, "yarn.resourcemanager.scheduler.class")
        minimum_mb = get_typed_value(conf, f"{prefix}.minimum-allocation-mb", cls.minimum_mb)
        increment_mb = parse_memory_mb(
            get_string(conf, "yarn.resource-types.memory-mb.increment-allocation")
        ) or get_typed_value(conf, f"{prefix}.increment-allocation-mb", cls.step_mb)
        calculator = get_string(conf, f"{prefix}.capacity.resource-calculator")
        return cls(
            minimum_mb=minimum_mb,
            maximum_mb=get_typed_value(conf, f"{prefix}.maximum-allocation-mb", cls.maximum_mb),
            step_mb=max(increment_mb if is_fair else minimum_mb, 1),
            maximum_vcores=get_typed_value(
                conf, f"{prefix}.maximum-allocation-vcores", cls.maximum_vcores
            ),
            counts_vcores=is_fair or "Dominant" in calculator,
            heartbeat_ms=get_typed_value(
                conf, "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", cls.heartbeat_ms
            ),
        )

    def get_granted_mb(self, request_mb: Any) -> Any:
        """Return the container that YARN grants for `request_mb`, a number or an array.

        YARN grants nothing above the maximum, so such a request is returned above it.
        """
        # Masks multiply here, as this module cannot import numpy.
        raised_mb = request_mb + (request_mb < self.minimum_mb) * (self.minimum_mb - request_mb)
        rounded_mb = -(-raised_mb // self.step_mb) * self.step_mb
        is_capped = (rounded_mb > self.maximum_mb) & (request_mb <= self.maximum_mb)
        return rounded_mb + is_capped * (self.maximum_mb - rounded_mb)


@dataclass(frozen=True)
class Cluster:
    """A cluster as the jobs of one queue find it: `nodes` are those of the queue's partition."""

    nodes: tuple[NodeClass, ...]
    scheduler: Scheduler = Scheduler()
    racks: int = 1
    uplink_mb_s: float | None = None  # out of one rack; None if it is never the limit
    queue_share: float = 1.0  # of the nodes' memory, that one job may hold
    hosts: int | None = None  # machines, where several NodeManagers share one
    hadoop_version: tuple[int, ...] | None = None
    inferred: bool = False  # from a history alone, which shows only the nodes that the job used
    may_be_larger: bool = False  # in that history no map waited, so nothing shows an upper bound
    queue_maximum_unknown: bool = False  # the queue may allow less than scheduler.maximum_mb

    @property
    def node_count(self) -> int:
        return sum(node.count for node in self.nodes)

    @property
    def host_count(self) -> int:
        return self.hosts or self.node_count

    @property
    def memory_mb(self) -> int:
        return sum(node.count * node.memory_mb for node in self.nodes)

    @property
    def largest_container_mb(self) -> int:
        """The scheduler's maximum, unless no node is that large."""
        return min(self.scheduler.maximum_mb, max(node.memory_mb for node in self.nodes))
