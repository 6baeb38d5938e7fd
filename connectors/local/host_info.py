"""The addresses and CPU count of the local host."""

import math
import socket
from pathlib import Path

import psutil

from connectors.http.addresses import is_loopback

_CGROUPS = Path("/sys/fs/cgroup")
# The files that hold the CPU quota and its period, in cgroup v2 and in cgroup v1.
_CPU_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def is_this_machine(host: str) -> bool:
    hostname = socket.gethostname().lower()
    interfaces = psutil.net_if_addrs().values()
    addresses = {entry.address for interface in interfaces for entry in interface}
    return is_loopback(host) or host in addresses or hostname in (host, host.partition(".")[0])


def count_usable_cores() -> int:
    """Return the cores that this process may use, within its CPU affinity and cgroup quota."""
    process = psutil.Process()
    if hasattr(process, "cpu_affinity"):
        core_count = len(process.cpu_affinity())
    else:
        core_count = psutil.cpu_count() or 1
    for file_names in _CPU_QUOTA_FILES:
        try:
            text = " ".join((_CGROUPS / name).read_text() for name in file_names)
            quota_us, period_us = map(int, text.split())
        except OSError, ValueError:  # no such controller, or a quota of "max"
            continue
        if quota_us > 0:
            return min(core_count, math.ceil(quota_us / period_us))
    return core_count
