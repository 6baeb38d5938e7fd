"""Creates the workers. It must run in the master's namespaces."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from connectors.sandbox.hosts.disks import create_slow_disk, mount_disk
from connectors.sandbox.hosts.namespaces import build_nsenter_command
from connectors.sandbox.hosts.network import connect_worker, create_master_network
from connectors.sandbox.hosts.plan import HostPlan
from connectors.sandbox.layout import Layout

# Says that its namespaces exist, and holds them until its stdin closes.
_HOLDER = ("unshare", "--net", "--uts", "--mount", "sh", "-c", "echo; read line")


@contextmanager
def create_workers(layout: Layout, plan: HostPlan) -> Iterator[list[list[str]]]:
    """Yield each worker's command prefix. Afterwards only its daemons keep a worker alive."""
    create_master_network(plan, layout.run / "hosts")
    cores = sorted(os.sched_getaffinity(0))
    prefixes = []
    with ExitStack() as holders:
        for number in range(1, plan.worker_count + 1):
            holder = holders.enter_context(
                subprocess.Popen(
                    _HOLDER,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                )
            )
            assert holder.stdout
            holder.stdout.readline()
            connect_worker(number, holder.pid, plan.link_rate)
            if plan.disk_rate:
                directory = layout.get_node_directory(number)
                device = create_slow_disk(directory, plan.disk_rate)
                mount_disk(device, directory / "local", holder.pid)
            core = cores[(number - 1) % len(cores)]
            prefixes.append([*build_nsenter_command(holder.pid), "taskset", "-c", str(core)])
        yield prefixes
