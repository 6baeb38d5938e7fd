"""The cores, disks and links that a job can use: as the cluster states them, or else as fitted."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from simulator.hadoop.cluster import Cluster
from simulator.mapreduce.priors import Rates
from simulator.modelling.batch import Array
from simulator.units import MB


class Hardware(NamedTuple):
    cores: Array  # in total, each as fast as `speed`
    speed: float  # of the average container's core
    min_relative_speed: float  # of the slowest node, relative to `speed`
    read_rate: Array  # bytes a second, for one host
    write_rate: Array
    link_rate: Array
    host_count: int
    memory_bytes: float  # that all nodes offer to containers


def compute_hardware(cluster: Cluster, rates: Rates, container_mb: int) -> Hardware:
    """Return the hardware of the nodes that can hold a container of `container_mb`.

    Averages are weighted by the number of containers that each node holds.
    """
    nodes = [node for node in cluster.nodes if node.memory_mb >= container_mb] or cluster.nodes
    slots = np.array([node.count * max(node.memory_mb // container_mb, 1) for node in nodes])
    shares = slots / slots.sum()
    speeds = np.array([node.speed for node in nodes])
    speed = float(shares @ speeds)
    node_count = sum(node.count for node in nodes)
    host_count = min(cluster.host_count, node_count)
    cores = sum(node.count * node.speed * (node.cores or rates["cores"]) for node in nodes)

    def average_rate(stated_mb_s: Iterable[float | None], fitted_mb_s: Array) -> Array:
        """Return the harmonic mean, since every node must move its share of the bytes."""
        pairs = zip(shares, stated_mb_s, strict=True)
        return np.asarray(MB / sum(share / (stated or fitted_mb_s) for share, stated in pairs))

    return Hardware(
        cores=cores * rates["usable_core_share"] * host_count / node_count / speed,
        speed=speed,
        min_relative_speed=float(speeds.min() / speed),
        read_rate=average_rate((node.disk_read_mb_s for node in nodes), rates["disk_mb_s"]),
        write_rate=average_rate((node.disk_write_mb_s for node in nodes), rates["disk_mb_s"]),
        link_rate=average_rate((node.network_mb_s for node in nodes), rates["network_mb_s"]),
        host_count=host_count,
        memory_bytes=sum(node.count * node.memory_mb for node in nodes) * MB,
    )


def compute_network_s(
    cluster: Cluster, hardware: Hardware, total_bytes: Array, host_bytes: Array
) -> Array:
    """Return the time to send `total_bytes` between hosts, limited by links or by rack uplinks.

    `host_bytes` of them cross the busiest link.
    """
    seconds = (hardware.host_count > 1) * host_bytes / hardware.link_rate
    if cluster.uplink_mb_s and cluster.racks > 1:
        bytes_per_uplink = total_bytes * (1 - 1 / cluster.racks) / cluster.racks
        seconds = np.maximum(seconds, bytes_per_uplink / (cluster.uplink_mb_s * MB))
    return np.asarray(seconds)
