"""Measures how long a link failure interrupts traffic under `route control` on Open vSwitch.

python -m benchmarks.routing_switches    (as root)
"""

import re
import signal
from itertools import pairwise, permutations
from statistics import median

from connectors.topology import read_topology
from tests.support.open_vswitch import Host, VirtualNetwork, open_network
from tests.support.waiting import wait_until
from tuner.terminal.formatting import format_table

TOPOLOGY = "sndlib/polska"
FAILURE_COUNT = 5
PING_INTERVAL_S = 0.005
REPLY_COUNT = 50  # awaited before and after a failure


def measure_outage_ms(network: VirtualNetwork, source: Host, target: Host, port: int) -> float:
    """Return the longest gap between ping replies while `port` of the source's bridge fails."""
    direct_rule = f"dl_dst={target.mac} actions=output:{port}"
    wait_until(
        lambda: any(rule.endswith(direct_rule) for rule in network.list_rules(source.bridge)),
        description="a route over the link",
    )
    command = ("stdbuf", "-oL", "ping", "-D", "-i", PING_INTERVAL_S, target.ip)
    ping = network.start_process(*command, host=source)

    def read_reply_times() -> list[float]:
        return list(map(float, re.findall(r"\[([\d.]+)\] \d+ bytes", ping.stdout_path.read_text())))

    wait_until(lambda: len(read_reply_times()) > REPLY_COUNT, description="replies")
    network.set_link_state(source.bridge, port, is_up=False)
    final_count = len(read_reply_times()) + REPLY_COUNT
    wait_until(lambda: len(read_reply_times()) > final_count, description="replies after failure")
    ping.send_signal(signal.SIGINT)
    network.set_link_state(source.bridge, port, is_up=True)
    return 1000 * max(later - earlier for earlier, later in pairwise(read_reply_times()))


def measure_mode(mode: str) -> tuple[object, ...]:
    topology = read_topology(TOPOLOGY)
    switch_count = len(topology.names)
    links = topology.links
    with open_network() as network:
        hosts = network.hosts
        for index in range(switch_count):
            network.add_bridge(f"s{index}", index + 1)
            network.add_host(f"s{index}")
        ports = [network.add_link(f"s{link.source}", f"s{link.target}")[0] for link in links]
        controller = network.start_mrtune("route", "control", "--mode", mode)
        pairs = list(permutations(hosts, 2))
        ready_text = (
            f"{len(pairs)} of {len(pairs)} pairs of {switch_count} switches over {len(links)} links"
        )
        wait_until(lambda: ready_text in controller.stderr_path.read_text(), description=ready_text)
        reply_count = sum(network.ping(source, target) for source, target in pairs)
        outages_ms = [
            measure_outage_ms(network, hosts[link.source], hosts[link.target], port)
            for link, port in zip(links[:FAILURE_COUNT], ports, strict=False)
        ]
    return mode, switch_count, f"{reply_count} of {len(pairs)}", median(outages_ms), max(outages_ms)


def main() -> None:
    rows = [measure_mode(mode) for mode in ("centralized", "distributed")]
    print(format_table(("mode", "switches", "first pings", "median outage ms", "longest ms"), rows))


if __name__ == "__main__":
    main()
