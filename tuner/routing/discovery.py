"""Discovers links from probe frames, and hosts from the frames that they send."""

import secrets
import time
from collections import Counter, OrderedDict
from typing import NamedTuple

MAX_HOSTS = 4096
MAX_MISSED_PROBES = 4  # after more in a row, the link is down

# To the address that no bridge forwards, with the EtherType reserved for local experiments.
_PROBE_HEADER = bytes.fromhex("0180c200000e 026d72000000 88b5")
_MIN_FRAME_SIZE = 60  # hardware pads frames to it
_LOOP_DETECTION_WINDOW_S = 2


class Port(NamedTuple):
    datapath_id: int
    number: int


class _RelayedFrame(NamedTuple):
    in_port: Port
    expiry_time: float


class Discovery:
    def __init__(self) -> None:
        self.links: dict[Port, Port] = {}  # from source to target; each direction is an entry
        self.hosts: dict[bytes, Port] = {}  # by MAC address, the oldest first
        self._probes_by_port: dict[Port, bytes] = {}
        self._ports_by_probe: dict[bytes, Port] = {}
        self._missed_probe_counts: dict[Port, int] = {}
        self._relayed_frames: OrderedDict[int, _RelayedFrame] = OrderedDict()  # by hash

    def get_trunk_ports(self) -> set[Port]:
        """Return the ports that connect to switches."""
        return {*self.links, *self.links.values()}

    def get_probe(self, port: Port) -> bytes:
        """Return the probe frame of `port`. It is random, so that a host cannot forge a link."""
        if port not in self._probes_by_port:
            frame = _PROBE_HEADER + secrets.token_bytes(_MIN_FRAME_SIZE - len(_PROBE_HEADER))
            self._probes_by_port[port] = frame
            self._ports_by_probe[frame] = port
        return self._probes_by_port[port]

    def record_probe(self, frame: bytes, in_port: Port) -> bool:
        """Record the link that `frame` crossed, and return whether the link is new."""
        source_port = self._ports_by_probe.get(frame)
        if source_port is None or source_port == in_port:
            return False
        self._missed_probe_counts[source_port] = 0
        if self.links.get(source_port) == in_port:
            return False
        self.links[source_port] = in_port
        self._remove_hosts({source_port, in_port})
        return True

    def expire_links(self) -> bool:
        """Count one round of probes, and return whether any link has missed too many."""
        expired_ports = []
        for port in self.links:
            self._missed_probe_counts[port] += 1
            if self._missed_probe_counts[port] > MAX_MISSED_PROBES:
                expired_ports.append(port)
        for port in expired_ports:
            del self.links[port]
        return bool(expired_ports)

    def remove_ports(self, ports: set[Port]) -> None:
        self.links = {
            source: target
            for source, target in self.links.items()
            if source not in ports and target not in ports
        }
        self._remove_hosts(ports)
        for port in ports:  # a probe that is still in flight must not restore the link
            if probe := self._probes_by_port.pop(port, None):
                del self._ports_by_probe[probe]

    def record_host(self, mac_address: bytes, port: Port) -> bool:
        """Record a host's port, and return whether the host is new or has moved.

        Above MAX_HOSTS, the switch with the most hosts loses its oldest, so that one switch cannot
        displace the hosts of the others. That host is discovered again when it next sends.
        """
        if self.hosts.get(mac_address) == port:
            return False
        self.hosts[mac_address] = port
        if len(self.hosts) > MAX_HOSTS:
            host_counts = Counter(host_port.datapath_id for host_port in self.hosts.values())
            ((datapath_id, _),) = host_counts.most_common(1)
            oldest_address = next(
                address
                for address, host_port in self.hosts.items()
                if host_port.datapath_id == datapath_id
            )
            del self.hosts[oldest_address]
        return True

    def detect_loop(self, frame: bytes, in_port: Port) -> bool:
        """Record `frame`, and return whether it has just been received on another port.

        A relayed frame returns to the controller over each link that is not yet discovered.
        """
        now = time.monotonic()
        relayed_frames = self._relayed_frames
        while relayed_frames and next(iter(relayed_frames.values())).expiry_time < now:
            relayed_frames.popitem(last=False)
        frame_hash = hash(frame.ljust(_MIN_FRAME_SIZE, b"\0"))
        previous = relayed_frames.get(frame_hash)
        if previous and previous.in_port != in_port:
            return True
        relayed_frames[frame_hash] = _RelayedFrame(in_port, now + _LOOP_DETECTION_WINDOW_S)
        relayed_frames.move_to_end(frame_hash)
        return False

    def _remove_hosts(self, ports: set[Port]) -> None:
        self.hosts = {address: port for address, port in self.hosts.items() if port not in ports}
