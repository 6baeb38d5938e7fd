"""The application of `flows control`: a learning bridge on each switch, with a rule limit."""

from collections.abc import Callable

from connectors.openflow import ALL_COOKIE_BITS, Application, ErrorMessage, PacketIn, Switch
from simulator.flows.eviction import EvictionPolicy
from tuner.flows.bridge import LearningBridge
from tuner.flows.results import ControlSummary
from tuner.flows.table import ManagedTable, has_cookie_prefix


class FlowController(Application):
    def __init__(
        self,
        capacity: int,
        create_policy: Callable[[int], EvictionPolicy],
        match_ports: bool,
        log: Callable[[str], None],
    ) -> None:
        self._capacity = capacity
        self._create_policy = create_policy
        self._match_ports = match_ports
        self._log = log
        self._bridges: dict[int, LearningBridge] = {}  # by datapath id

    def build_summary(self) -> ControlSummary:
        counters = {
            f"{datapath_id:016x}": bridge.table.counters
            for datapath_id, bridge in self._bridges.items()
        }
        return ControlSummary(self._capacity, counters)

    async def manage_switch(self, switch: Switch) -> None:
        datapath_id = switch.datapath_id
        if datapath_id not in self._bridges:
            self._bridges[datapath_id] = LearningBridge(
                ManagedTable(self._capacity, self._create_policy(self._capacity)),
                self._match_ports,
                lambda status: self._log(f"Switch {datapath_id:016x} {status}"),
            )
        await self._bridges[datapath_id].manage_switch(switch)

    def handle_packet_in(self, switch: Switch, packet: PacketIn) -> None:
        # Packets with other cookies are for other applications.
        if has_cookie_prefix(packet.cookie) or packet.cookie == ALL_COOKIE_BITS:
            self._bridges[switch.datapath_id].enqueue_packet(packet)

    def handle_port_change(self, switch: Switch, port: int, is_up: bool) -> None:
        if not is_up:
            self._bridges[switch.datapath_id].handle_port_down(switch, port)

    def handle_flow_removed(self, switch: Switch, cookie: int) -> None:
        self._bridges[switch.datapath_id].handle_flow_removed(cookie)

    def handle_error(self, switch: Switch, error: ErrorMessage) -> None:
        self._bridges[switch.datapath_id].handle_error(error)
