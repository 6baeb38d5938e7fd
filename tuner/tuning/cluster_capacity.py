"""The properties of a cluster that settings depend on, and whether they have really changed."""

from typing import NamedTuple, Self

from simulator.hadoop.cluster import Cluster

_MAX_CAPACITY_RATIO = 1.5


class ClusterCapacity(NamedTuple):
    """It is stored as a JSON array, so new fields go at the end."""

    total_memory_mb: int
    total_vcores: int
    node_memory_mb: int  # of the node class that offers the most memory in total
    min_container_mb: int
    container_step_mb: int
    counts_vcores: bool
    is_single_host: bool
    hadoop_version: tuple[int, ...]  # major and minor

    @classmethod
    def from_cluster(cls, cluster: Cluster) -> Self:
        main_nodes = max(cluster.nodes, key=lambda nodes: nodes.count * nodes.memory_mb)
        return cls(
            total_memory_mb=sum(nodes.count * nodes.memory_mb for nodes in cluster.nodes),
            total_vcores=sum(nodes.count * nodes.vcores for nodes in cluster.nodes),
            node_memory_mb=main_nodes.memory_mb,
            min_container_mb=cluster.scheduler.minimum_mb,
            container_step_mb=cluster.scheduler.step_mb,
            counts_vcores=cluster.scheduler.counts_vcores,
            is_single_host=cluster.host_count == 1,
            hadoop_version=tuple(cluster.hadoop_version or ())[:2],
        )

    def differs_from(self, other: Self) -> bool:
        """Return whether settings that were learned on `other` must be checked again.

        The first three fields may drift by a factor of 1.5, as when a node joins or leaves.
        """
        for size, other_size in zip(self[:3], other[:3], strict=True):
            if max(size, other_size) > _MAX_CAPACITY_RATIO * min(size, other_size):
                return True
        return self[3:] != other[3:]
