"""Builds a network from a topology, and applies the link changes of `--change` to it."""

import csv
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from connectors.topology import Link, Topology, parse_cost
from simulator.errors import MrtuneError, UsageError
from simulator.routing.network import Network


class Phase(NamedTuple):
    event: str  # the description of the change that starts it
    network: Network


def build_network(topology: Topology) -> Network:
    links = [(link.source, link.target, link.cost) for link in _list_directions(topology)]
    return Network.from_links(len(topology.names), links)


def build_phases(topology: Topology, changes: Sequence[str]) -> list[Phase]:
    """Return the network at the start, and after each of `changes`: `A,B,down|up|COST`."""
    phases = [Phase("start", build_network(topology))]
    for change in changes:
        try:
            phases.append(_apply_change(topology, phases[-1].network, change))
        except (MrtuneError, csv.Error) as error:
            raise UsageError(f"--change {change!r}: {error}") from None
    return phases


def _list_directions(topology: Topology) -> list[Link]:
    """Return the links of `topology`, followed by the reverse of each undirected one."""
    reverse_links = [
        Link(link.target, link.source, link.cost) for link in topology.links if not link.is_directed
    ]
    return [*topology.links, *reverse_links]


def _apply_change(topology: Topology, network: Network, change: str) -> Phase:
    fields = [field.strip() for field in next(csv.reader([change], skipinitialspace=True))]
    if len(fields) != 3:
        raise UsageError("expected A,B,down or A,B,up or A,B,COST")
    source_name, target_name, action = fields
    source = _find_router(topology, source_name)
    target = _find_router(topology, target_name)
    is_undirected = np.array([not link.is_directed for link in _list_directions(topology)], bool)
    is_forward = (network.sources == source) & (network.targets == target)
    is_reverse = (network.sources == target) & (network.targets == source)
    link_mask = is_forward | (is_reverse & is_undirected)
    if not link_mask.any():
        raise UsageError(f"there is no link from {source_name} to {target_name}")
    link_name = f"{source_name} - {target_name}"
    action = action.lower()
    if action in ("down", "up"):
        return Phase(f"{link_name} {action}", network.replace_link_state(link_mask, action == "up"))
    if action.isalpha():
        raise UsageError(f"{action!r} is not down, up or a cost")
    cost = parse_cost(action)
    return Phase(f"{link_name} costs {action}", network.replace_link_cost(link_mask, cost))


def _find_router(topology: Topology, name: str) -> int:
    """Return the index of the router whose name, or else whose label, is `name`."""
    if name in topology.names:
        return topology.names.index(name)
    if topology.labels.count(name) > 1:
        raise UsageError(f"several routers have the label {name!r}", "Give the router's id")
    if name not in topology.labels:
        raise UsageError(f"no router is named {name!r}")
    return topology.labels.index(name)
