"""Converts forwarding tables to OpenFlow rules, and orders updates so that no loop forms.

Table 0 admits frames from other switches and from known hosts. Table 1 forwards by destination
address. A miss in either table goes to the controller.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from connectors.openflow import CONTROLLER_PORT, Rule
from simulator.routing.network import Array, Network, trace_paths
from tuner.routing.discovery import Port

# A cookie holds this prefix, 2 bits of rule type, and the rule's table id, port or MAC address.
COOKIE_PREFIX = 0x6D70 << 48
COOKIE_PREFIX_MASK = 0xFFFC << 48
_TABLE_MISS_COOKIE = COOKIE_PREFIX
_TRUNK_COOKIE = COOKIE_PREFIX | 1 << 48
_HOST_COOKIE = COOKIE_PREFIX | 2 << 48
_ROUTE_COOKIE = COOKIE_PREFIX | 3 << 48

TABLE_MISS_RULES = [
    Rule({}, [CONTROLLER_PORT], 0, _TABLE_MISS_COOKIE | table_id, table_id) for table_id in (0, 1)
]


class Route(NamedTuple):
    output_port: int
    hop_count: int


class SwitchRule(NamedTuple):
    datapath_id: int
    rule: Rule
    hop_count: int = 0  # from this switch to the destination's

    @property
    def key(self) -> tuple[int, int]:
        return self.datapath_id, self.rule.cookie


class UpdatePlan(NamedTuple):
    deletions: list[SwitchRule]
    addition_steps: list[list[SwitchRule]]  # an addition may replace a rule


Routes = dict[tuple[int, int], Route]  # by the datapath ids of the switch and the destination
RuleSet = dict[tuple[int, int], SwitchRule]  # by `SwitchRule.key`


def extract_routes(
    datapath_ids: Sequence[int], source_ports: Sequence[Port], network: Network, table: Array
) -> Routes:
    """Return the routes of `table` that reach their destination, without a loop or a dead end.

    `datapath_ids` is indexed by router, and `source_ports` by link.
    """
    paths = trace_paths(network, table)
    routes = {}
    for router, destination in np.argwhere(paths.is_delivered).tolist():
        output_port = source_ports[table[router, destination]].number
        hop_count = int(paths.hop_counts[router, destination])
        routes[datapath_ids[router], datapath_ids[destination]] = Route(output_port, hop_count)
    return routes


def build_rules(
    datapath_ids: Collection[int],
    routes: Routes,
    trunk_ports: Iterable[Port],
    hosts: Mapping[bytes, Port],
) -> RuleSet:
    """Return every rule that the switches should have, except the table-miss rules."""
    rules = [_build_admission_rule(port, _TRUNK_COOKIE | port.number) for port in trunk_ports]
    for mac_address, host_port in hosts.items():
        address = mac_address.hex(":")
        host_id = int.from_bytes(mac_address)
        rules.append(_build_admission_rule(host_port, _HOST_COOKIE | host_id, eth_src=address))
        for datapath_id in datapath_ids:
            route = routes.get((datapath_id, host_port.datapath_id))
            if datapath_id == host_port.datapath_id:
                route = Route(host_port.number, hop_count=0)
            if route:
                cookie = _ROUTE_COOKIE | host_id
                rule = Rule({"eth_dst": address}, [route.output_port], 1, cookie, table_id=1)
                rules.append(SwitchRule(datapath_id, rule, route.hop_count))
    return {rule.key: rule for rule in rules}


def plan_update(installed: RuleSet, desired: RuleSet) -> UpdatePlan:
    """Return the changes from `installed` to `desired`, in an order that forms no loop.

    The steps go outward from each destination, so a switch changes only after its whole new path
    has. A frame follows old rules, which have no loop, until it meets new ones, which deliver it.
    """
    deletions = [
        old
        for key, old in installed.items()
        if key not in desired or desired[key].rule.match != old.rule.match
    ]
    additions_by_hop_count = defaultdict(list)
    for key, new in desired.items():
        if key not in installed or installed[key].rule != new.rule:
            additions_by_hop_count[new.hop_count].append(new)
    steps = [additions_by_hop_count[hop_count] for hop_count in sorted(additions_by_hop_count)]
    return UpdatePlan(deletions, steps)


def _build_admission_rule(port: Port, cookie: int, **match: str) -> SwitchRule:
    rule = Rule({"in_port": port.number, **match}, [], 1, cookie, goto_table_id=1)
    return SwitchRule(port.datapath_id, rule)
