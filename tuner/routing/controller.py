"""The application of `route control`: discovers links and hosts, and installs learned routes."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable

from connectors.openflow import Application, ErrorMessage, PacketIn, Switch
from connectors.topology import Topology, check_size
from simulator.errors import ConfigurationError
from simulator.routing.network import Network
from tuner.routing import rollout
from tuner.routing.agent_config import AgentConfig
from tuner.routing.discovery import Discovery, Port
from tuner.routing.link_costs import LinkCosts

# A switch has this long to confirm one step of an update. Hardware applies flow mods slowly.
BARRIER_TIMEOUT_S = 5
_BARRIER_TIMEOUT_PER_RULE_S = 0.01

_PROBE_INTERVAL_S = 0.5
_ETHERNET_HEADER_SIZE = 14
_LINK_LOCAL_PREFIX = bytes.fromhex("0180c20000")  # probes, LLDP and spanning tree: never relayed
_TABLE_MISS_COOKIES = {rule.cookie for rule in rollout.TABLE_MISS_RULES}

Switches = dict[int, Switch]  # by datapath id


class RouteController(Application):
    """Routes among the active switches: those that are connected, initialized and not excluded."""

    def __init__(
        self, config: AgentConfig, costs: Topology | None, log: Callable[[str], None]
    ) -> None:
        self._agent_config = config
        self._link_costs = LinkCosts(costs, log)
        self._log = log
        self._active_switches: Switches = {}
        self._excluded_ids: set[int] = set()
        self._last_errors: dict[int, str] = {}  # by datapath id
        self._discovery = Discovery()
        self._routes: rollout.Routes = {}
        self._installed_rules: rollout.RuleSet = {}
        self._update_needed = asyncio.Event()

    async def run_background_tasks(self) -> None:
        await asyncio.gather(self._run_probe_loop(), self._run_update_loop())

    async def manage_switch(self, switch: Switch) -> None:
        switch.delete_rules(rollout.COOKIE_PREFIX, rollout.COOKIE_PREFIX_MASK)  # of an earlier run
        for rule in rollout.TABLE_MISS_RULES:
            switch.add_rule(rule)
        await switch.request_barrier()
        if switch.datapath_id not in self._excluded_ids:
            self._active_switches[switch.datapath_id] = switch
            self._send_probes(switch, switch.port_states)
            self._handle_network_growth(switch)

    def handle_disconnect(self, switch: Switch) -> None:
        self._excluded_ids.discard(switch.datapath_id)
        self._last_errors.pop(switch.datapath_id, None)
        self._deactivate_switch(switch)

    def handle_port_change(self, switch: Switch, port: int, is_up: bool) -> None:
        if not self._is_active(switch):
            return
        self._log(f"Port {port} of {_get_display_name(switch)} is {'up' if is_up else 'down'}")
        if is_up:
            self._send_probes(switch, [port])
        else:
            self._discovery.remove_ports({Port(switch.datapath_id, port)})
            self._update_needed.set()

    def handle_error(self, switch: Switch, error: ErrorMessage) -> None:
        if error.is_table_full and error.cookie not in _TABLE_MISS_COOKIES:
            self._log_error(switch, "has a full table, so the controller relays its table misses")
        elif error.cookie is None:
            self._log_error(switch, f"rejected a message: {error.description}")
        else:
            self._exclude_switch(switch, f"it rejected a rule: {error.description}")

    def handle_packet_in(self, switch: Switch, packet: PacketIn) -> None:
        frame = packet.frame
        is_port_usable = self._is_active(switch) and switch.port_states.get(packet.in_port)
        if not is_port_usable or len(frame) < _ETHERNET_HEADER_SIZE:
            return
        in_port = Port(switch.datapath_id, packet.in_port)
        if frame.startswith(_LINK_LOCAL_PREFIX):
            if self._discovery.record_probe(frame, in_port):
                self._send_probes(switch, [packet.in_port])  # to discover the reverse direction
                self._handle_network_growth(switch)
            return
        source_address = frame[6:12]
        has_multicast_source = source_address[0] & 1  # invalid in Ethernet
        if has_multicast_source or self._discovery.detect_loop(frame, in_port):
            return
        trunk_ports = self._discovery.get_trunk_ports()
        if in_port not in trunk_ports and self._discovery.record_host(source_address, in_port):
            self._update_needed.set()
        self._relay_frame(frame, in_port, trunk_ports)

    def _is_active(self, switch: Switch) -> bool:
        return self._active_switches.get(switch.datapath_id) is switch

    def _handle_network_growth(self, switch: Switch) -> None:
        """Request an update, and exclude `switch` if it or its new link exceeds the size limit."""
        self._update_needed.set()
        try:
            check_size(len(self._active_switches), len(self._discovery.links) // 2)
        except ConfigurationError as error:
            self._exclude_switch(switch, f"with it, the network is {error}")

    def _exclude_switch(self, switch: Switch, reason: str) -> None:
        """Route around `switch` until it reconnects.

        Its connection stays open. Otherwise it would reconnect and fail again every few seconds,
        and disturb the routes of the other switches each time.
        """
        if switch.datapath_id not in self._excluded_ids:
            self._excluded_ids.add(switch.datapath_id)
            self._deactivate_switch(switch)
            name = _get_display_name(switch)
            self._log(f"Switch {name} is excluded from routing until it reconnects: {reason}")

    def _deactivate_switch(self, switch: Switch) -> None:
        datapath_id = switch.datapath_id
        self._active_switches.pop(datapath_id, None)
        self._installed_rules = {
            key: rule
            for key, rule in self._installed_rules.items()
            if rule.datapath_id != datapath_id
        }
        self._discovery.remove_ports({Port(datapath_id, number) for number in switch.port_states})
        self._update_needed.set()

    def _log_error(self, switch: Switch, message: str) -> None:
        """Log `message`, unless it repeats the last one of `switch`."""
        if self._last_errors.get(switch.datapath_id) != message:
            self._last_errors[switch.datapath_id] = message
            self._log(f"Switch {_get_display_name(switch)} {message}")

    def _relay_frame(self, frame: bytes, in_port: Port, trunk_ports: set[Port]) -> None:
        """Send `frame` directly to host ports, so that a broadcast crosses no link and no loop."""
        if destination_port := self._discovery.hosts.get(frame[:6]):
            ports = [destination_port]
        else:
            ports = [
                Port(datapath_id, number)
                for datapath_id, switch in self._active_switches.items()
                for number, is_up in switch.port_states.items()
                if is_up
            ]
        for port in ports:
            is_reachable = (
                port.datapath_id == in_port.datapath_id
                or (in_port.datapath_id, port.datapath_id) in self._routes
            )
            if is_reachable and port != in_port and port not in trunk_ports:
                self._active_switches[port.datapath_id].send_packet(frame, [port.number])

    def _send_probes(self, switch: Switch, port_numbers: Iterable[int]) -> None:
        for number in port_numbers:
            if switch.port_states[number]:
                probe = self._discovery.get_probe(Port(switch.datapath_id, number))
                switch.send_packet(probe, [number])

    async def _run_probe_loop(self) -> None:
        while True:
            await asyncio.sleep(_PROBE_INTERVAL_S)
            if self._discovery.expire_links():
                self._update_needed.set()
            for switch in self._active_switches.values():
                self._send_probes(switch, switch.port_states)

    async def _run_update_loop(self) -> None:
        learned_graph = None
        while await self._update_needed.wait():
            self._update_needed.clear()
            start_time = time.monotonic()
            # Copies, because events keep arriving during the update.
            switches = dict(sorted(self._active_switches.items()))
            links = dict(self._discovery.links)
            hosts = dict(self._discovery.hosts)
            trunk_ports = self._discovery.get_trunk_ports()
            graph = (list(switches), links)
            has_graph_changed = graph != learned_graph
            if has_graph_changed:
                self._routes = await self._learn_routes(switches, links)
                learned_graph = graph
            desired_rules = rollout.build_rules(switches, self._routes, trunk_ports, hosts)
            if await self._install_rules(switches, desired_rules) and has_graph_changed:
                pair_count = len(switches) * (len(switches) - 1)
                link_count = len({frozenset(link) for link in links.items()})
                self._log(
                    f"Routed {len(self._routes)} of {pair_count} pairs of {len(switches)} switches "
                    f"over {link_count} links in {1000 * (time.monotonic() - start_time):.0f} ms"
                )

    async def _learn_routes(self, switches: Switches, links: dict[Port, Port]) -> rollout.Routes:
        """Learn from scratch. A warm start is slower after a failure, and no faster otherwise."""
        source_ports = sorted(
            source for source, target in links.items() if source.datapath_id != target.datapath_id
        )
        if not source_ports:
            return {}
        router_indices = {datapath_id: index for index, datapath_id in enumerate(switches)}
        weighted_links = []
        for port in source_ports:
            source_id = port.datapath_id
            target_id = links[port].datapath_id
            cost = self._link_costs.get_cost(switches[source_id], switches[target_id])
            weighted_links.append((router_indices[source_id], router_indices[target_id], cost))
        network = Network.from_links(len(switches), weighted_links)
        create_agent = self._agent_config.create_agent
        table = await asyncio.to_thread(lambda: create_agent([network]).learn_table(network))
        return rollout.extract_routes(list(switches), source_ports, network, table)

    async def _install_rules(self, switches: Switches, desired_rules: rollout.RuleSet) -> bool:
        """Apply and confirm each step in turn. Return False if one of `switches` is lost."""
        if not all(map(self._is_active, switches.values())):
            return False
        plan = rollout.plan_update(self._installed_rules, desired_rules)
        for deletion in plan.deletions:
            switches[deletion.datapath_id].delete_rules(deletion.rule.cookie)
            del self._installed_rules[deletion.key]
        if not await self._confirm_step(switches, plan.deletions):
            return False
        for step in plan.addition_steps:
            for addition in step:
                switches[addition.datapath_id].add_rule(addition.rule)
                self._installed_rules[addition.key] = addition
            if not await self._confirm_step(switches, step):
                return False
        return True

    async def _confirm_step(self, switches: Switches, step: list[rollout.SwitchRule]) -> bool:
        """Wait for a barrier on each switch of `step`. Return whether all `switches` are active."""
        rule_counts = Counter(rule.datapath_id for rule in step)
        async with asyncio.TaskGroup() as tasks:
            for datapath_id, rule_count in rule_counts.items():
                tasks.create_task(self._wait_for_barrier(switches[datapath_id], rule_count))
        return all(map(self._is_active, switches.values()))

    async def _wait_for_barrier(self, switch: Switch, rule_count: int) -> None:
        """Disconnect `switch` unless it replies in time, because it blocks all other switches."""
        timeout_s = BARRIER_TIMEOUT_S + rule_count * _BARRIER_TIMEOUT_PER_RULE_S
        barrier = switch.request_barrier()
        await asyncio.wait([barrier], timeout=timeout_s)
        if not barrier.done():
            reason = f"no barrier reply within {timeout_s:.0f} s"
        elif barrier.cancelled():
            reason = "the connection closed"
        elif barrier.exception():
            reason = str(barrier.exception())
        else:
            return
        if self._is_active(switch):
            self._log(f"Switch {_get_display_name(switch)} did not confirm its rules: {reason}")
            self._deactivate_switch(switch)
            switch.close()


def _get_display_name(switch: Switch) -> str:
    return switch.name or f"{switch.datapath_id:016x}"
