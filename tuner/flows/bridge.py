"""One switch as a learning bridge: forwards its packet-ins, and installs rules for them."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from connectors.openflow import FLOOD_PORT, LOCAL_PORT, ErrorMessage, PacketIn, Switch
from tuner.flows.frames import (
    ETHERNET_HEADER_SIZE,
    Station,
    build_match,
    get_destination_station,
    get_source_station,
    is_multicast,
)
from tuner.flows.table import TABLE_MISS_COOKIE, ManagedTable

_MAX_QUEUED_PACKETS = 20_000
_MAX_STATIONS = 2**16
_SYNC_INTERVAL_S = 10  # while the switch lacks space for the full capacity


class LearningBridge:
    """The state of one switch, kept across its connections."""

    def __init__(self, table: ManagedTable, match_ports: bool, log: Callable[[str], None]) -> None:
        self.table = table
        self._match_ports = match_ports
        self._log = log
        self._station_ports: dict[Station, int] = {}
        self._packet_queue: deque[PacketIn] = deque(maxlen=_MAX_QUEUED_PACKETS)
        self._wakeup = asyncio.Event()
        self._next_sync_time: float | None = None  # on the event loop's clock
        self._was_table_full = False
        self._was_table_miss_rejected = False
        self._last_status = ""

    async def manage_switch(self, switch: Switch) -> None:
        loop = asyncio.get_running_loop()
        self._next_sync_time = 0
        while True:
            self._wakeup.clear()
            if self._next_sync_time is not None and self._next_sync_time <= loop.time():
                await self._synchronize_table(switch)
            if self._packet_queue:
                await self.table.poll_if_due(switch)
            while self._packet_queue:
                self._forward_packet(switch, self._packet_queue.popleft())
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._next_sync_time):
                    await self._wakeup.wait()

    def enqueue_packet(self, packet: PacketIn) -> None:
        self.table.counters.packet_ins += 1
        self._packet_queue.append(packet)
        self._wakeup.set()

    def handle_flow_removed(self, cookie: int) -> None:
        self.table.discard_rule(cookie)
        if cookie == TABLE_MISS_COOKIE:
            self._request_sync()

    def handle_error(self, error: ErrorMessage) -> None:
        self.table.counters.refusals += 1
        if error.cookie == TABLE_MISS_COOKIE:
            self._was_table_miss_rejected = True
        elif error.cookie:
            self.table.discard_rule(error.cookie)
        if not error.is_table_full:
            self._log_status(f"rejected a message: {error.description}")
        elif error.cookie != TABLE_MISS_COOKIE:
            self._was_table_full = True
            self._request_sync()

    def handle_port_down(self, switch: Switch, port: int) -> None:
        self._station_ports = {
            station: station_port
            for station, station_port in self._station_ports.items()
            if station_port != port
        }
        self.table.delete_rules(
            switch, lambda rule: port in (rule.match["in_port"], *rule.output_ports)
        )

    async def _synchronize_table(self, switch: Switch) -> None:
        table = self.table
        await switch.request_barrier()  # so that the errors of earlier flow mods have arrived
        was_full = self._was_table_full
        self._was_table_full = False
        self._was_table_miss_rejected = False
        self._next_sync_time = None
        foreign_rules = await table.synchronize(switch, was_full)
        # An earlier run may have had another --match.
        table.delete_rules(switch, lambda rule: ("ip_proto" in rule.match) != self._match_ports)
        self._learn_stations_from_rules(switch)
        await switch.request_barrier()
        if self._was_table_miss_rejected:
            self._log_status("has no space for the table-miss rule; waiting for a free slot")
        elif any(not rule.match and rule.priority >= table.priority for rule in foreign_rules):
            self._log_status(
                "sends no packet-ins: another application's rule of higher priority matches all"
            )
        else:
            self._log_status(
                f"is ready, with space for {table.usable_capacity:,} of {table.capacity:,} rules"
            )
        may_gain_space = table.usable_capacity < table.capacity and (foreign_rules or was_full)
        if may_gain_space and self._next_sync_time is None:
            self._next_sync_time = asyncio.get_running_loop().time() + _SYNC_INTERVAL_S

    def _learn_stations_from_rules(self, switch: Switch) -> None:
        for rule in self.table.rules:
            self._station_ports.setdefault(get_source_station(rule.match), rule.match["in_port"])
            if FLOOD_PORT not in rule.output_ports:
                destination = get_destination_station(rule.match)
                self._station_ports.setdefault(destination, rule.output_ports[0])
        for port in set(self._station_ports.values()) - {LOCAL_PORT}:
            if not switch.port_states.get(port):  # it went down while the switch was disconnected
                self.handle_port_down(switch, port)

    def _request_sync(self) -> None:
        self._next_sync_time = 0
        self._wakeup.set()

    def _forward_packet(self, switch: Switch, packet: PacketIn) -> None:
        if len(packet.frame) < ETHERNET_HEADER_SIZE:
            return
        match, is_installable = build_match(packet.frame, packet.in_port, self._match_ports)
        source = get_source_station(match)
        if self._station_ports.get(source) != packet.in_port:
            self._learn_station(switch, source, packet.in_port)
        output_port: int | None = FLOOD_PORT
        if not is_multicast(match):
            output_port = self._station_ports.get(get_destination_station(match))
        if output_port is not None and is_installable:
            self.table.install_rule(switch, match, output_port)
        else:
            self.table.counters.without_rule += 1
        # Sent after the rule, so that the packets that this one triggers usually match it.
        switch.send_packet(packet.frame, (output_port or FLOOD_PORT,), packet.in_port)

    def _learn_station(self, switch: Switch, station: Station, port: int) -> None:
        if station in self._station_ports:  # it moved
            self.table.delete_rules(
                switch,
                lambda rule: (
                    station in (get_source_station(rule.match), get_destination_station(rule.match))
                ),
            )
        elif len(self._station_ports) >= _MAX_STATIONS:
            self._station_ports.clear()
            self.table.delete_rules(switch, lambda rule: True)
        self._station_ports[station] = port

    def _log_status(self, status: str) -> None:
        """Log `status`, unless it repeats the last one."""
        if status != self._last_status:
            self._last_status = status
            self._log(status)
