"""Joins the workers to the master's bridge. It must run in the master's namespaces."""

import socket
from pathlib import Path

from connectors.sandbox.hosts.namespaces import build_nsenter_command, run_setup_command
from connectors.sandbox.hosts.plan import MASTER_HOST, HostPlan, get_worker_host

_BRIDGE = "bridge0"
_MIN_BURST_BYTES = 256 * 1024  # a few offloaded segments of 64 kB
_BURSTS_PER_S = 100  # the kernel's slowest timer


def create_master_network(plan: HostPlan, hosts_file: Path) -> None:
    """Name this host, create its bridge, and mount `hosts_file` over /etc/hosts."""
    names = [MASTER_HOST, *map(get_worker_host, range(1, plan.worker_count + 1))]
    lines = [f"{_get_address(number)} {name}\n" for number, name in enumerate(names)]
    hosts_file.write_text("".join(["127.0.0.1 localhost\n", *lines]))
    run_setup_command("mount", "--bind", hosts_file, "/etc/hosts")
    socket.sethostname(MASTER_HOST)
    run_setup_command("ip", "link", "add", _BRIDGE, "type", "bridge")
    _configure_interface(_BRIDGE, 0, prefix=[])


def connect_worker(number: int, pid: int, link_rate: int | None) -> None:
    """Give the namespaces of `pid` their name, address and link, shaped in both directions."""
    prefix = build_nsenter_command(pid)
    port = f"port{number}"
    run_setup_command("ip", "link", "add", port, "type", "veth", "peer", "eth0", "netns", pid)
    run_setup_command("ip", "link", "set", port, "master", _BRIDGE, "up")
    run_setup_command("hostname", get_worker_host(number), prefix=prefix)
    _configure_interface("eth0", number, prefix)
    if link_rate:
        burst_bytes = max(_MIN_BURST_BYTES, link_rate // _BURSTS_PER_S)
        shaper = ("tbf", "rate", f"{8 * link_rate}bit", "burst", burst_bytes, "latency", "20ms")
        run_setup_command("tc", "qdisc", "add", "dev", port, "root", *shaper)
        run_setup_command("tc", "qdisc", "add", "dev", "eth0", "root", *shaper, prefix=prefix)


def _configure_interface(name: str, host_number: int, prefix: list[str]) -> None:
    address = f"{_get_address(host_number)}/24"
    run_setup_command("ip", "address", "add", address, "dev", name, prefix=prefix)
    for interface in (name, "lo"):
        run_setup_command("ip", "link", "set", interface, "up", prefix=prefix)


def _get_address(host_number: int) -> str:
    """Return an address of TEST-NET-1. The master is host 0."""
    return f"192.0.2.{host_number + 1}"
