"""The costs of discovered links, from a topology of bridge names or datapath ids."""

import itertools
import math
from collections.abc import Callable

from connectors.openflow import Switch
from connectors.topology import Topology
from tuner.routing.agent_config import check_cost_range
from tuner.routing.link_events import build_network


class LinkCosts:
    """Without a topology each link costs 1. A link that it omits gets its highest cost."""

    def __init__(self, topology: Topology | None, log: Callable[[str], None]) -> None:
        self._log = log
        self._costs: dict[tuple[str, str], float] = {}  # by source name and target name
        if topology:
            network = build_network(topology)
            check_cost_range([network])
            links = zip(network.sources, network.targets, network.costs, strict=True)
            for source, target, cost in links:
                names = topology.names[source], topology.names[target]
                self._costs[names] = min(float(cost), self._costs.get(names, math.inf))
        self._default_cost = max(self._costs.values(), default=1)

    def get_cost(self, source: Switch, target: Switch) -> float:
        if not self._costs:
            return self._default_cost
        name_pairs = list(itertools.product(_list_names(source), _list_names(target)))
        for names in name_pairs:
            if names in self._costs:
                return self._costs[names]
        source_name, target_name = name_pairs[0]
        self._log(
            f"--costs has no link from {source_name} to {target_name}; using {self._default_cost:g}"
        )
        self._costs[source_name, target_name] = self._default_cost  # so that it is logged once
        return self._default_cost


def _list_names(switch: Switch) -> list[str]:
    """Return the names that `switch` may have in a topology."""
    datapath_id = switch.datapath_id
    id_formats = [str(datapath_id), f"{datapath_id:016x}", f"{datapath_id:#x}"]
    return [switch.name, *id_formats] if switch.name else id_formats
