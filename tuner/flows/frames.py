"""Derives the OpenFlow match of an Ethernet frame."""

import socket
import struct
from collections.abc import Mapping
from typing import Any

Match = Mapping[str, Any]  # by os-ken's field name
Station = tuple[int, str]  # a VLAN id and a MAC address

ETHERNET_HEADER_SIZE = 14
ETHERNET_FIELDS = frozenset(("in_port", "vlan_vid", "eth_dst", "eth_src", "eth_type"))

_ETHER_TYPE_IPV4 = 0x0800
_ETHER_TYPE_IPV6 = 0x86DD
_VLAN_TPIDS = (b"\x81\x00", b"\x88\xa8")
_VLAN_TAG_SIZE = 4
_VLAN_PRESENT = 0x1000  # OFPVID_PRESENT
_TRANSPORT_NAMES = {6: "tcp", 17: "udp"}
_IPV6_EXTENSION_HEADERS = {0, 43, 44, 51, 60}  # a switch matches the protocol that follows them
_TRANSPORT_PORTS = struct.Struct("!HH")


def build_match(frame: bytes, in_port: int, match_ports: bool) -> tuple[Match, bool]:
    """Return the fields of `frame`, and whether they suffice for a rule. Only IP packets get one.

    With `match_ports`, the fields include the IP protocol and the TCP or UDP ports.
    """
    payload_start = ETHERNET_HEADER_SIZE
    vlan_vid = 0
    if frame[12:14] in _VLAN_TPIDS:
        payload_start += _VLAN_TAG_SIZE
        vlan_vid = _VLAN_PRESENT | int.from_bytes(frame[14:16]) & 0xFFF
    match = {
        "in_port": in_port,
        "vlan_vid": vlan_vid,
        "eth_dst": frame[:6].hex(":"),
        "eth_src": frame[6:12].hex(":"),
        "eth_type": int.from_bytes(frame[payload_start - 2 : payload_start]),
    }
    ip_packet = frame[payload_start : payload_start + 64]
    if match["eth_type"] == _ETHER_TYPE_IPV4 and len(ip_packet) >= 20:
        match["ipv4_src"] = socket.inet_ntoa(ip_packet[12:16])
        match["ipv4_dst"] = socket.inet_ntoa(ip_packet[16:20])
        ip_protocol = ip_packet[9]
        is_fragment = int.from_bytes(ip_packet[6:8]) & 0x3FFF
        header_size = 4 * (ip_packet[0] & 15)
        # A switch matches the ports of a fragment as 0.
        segment = bytes(_TRANSPORT_PORTS.size) if is_fragment else ip_packet[header_size:]
    elif match["eth_type"] == _ETHER_TYPE_IPV6 and len(ip_packet) >= 40:
        match["ipv6_src"] = socket.inet_ntop(socket.AF_INET6, ip_packet[8:24])
        match["ipv6_dst"] = socket.inet_ntop(socket.AF_INET6, ip_packet[24:40])
        ip_protocol = ip_packet[6]
        segment = ip_packet[40:]
        if match_ports and ip_protocol in _IPV6_EXTENSION_HEADERS:
            return match, False
    else:
        return match, False
    if match_ports:
        match["ip_proto"] = ip_protocol
        if transport := _TRANSPORT_NAMES.get(ip_protocol):
            if len(segment) < _TRANSPORT_PORTS.size:
                return match, False
            source_port, destination_port = _TRANSPORT_PORTS.unpack_from(segment)
            match[f"{transport}_src"] = source_port
            match[f"{transport}_dst"] = destination_port
    return match, True


def get_source_station(match: Match) -> Station:
    return match["vlan_vid"], match["eth_src"]


def get_destination_station(match: Match) -> Station:
    return match["vlan_vid"], match["eth_dst"]


def is_multicast(match: Match) -> bool:
    """Return whether the destination MAC address has the group bit, as broadcasts also do."""
    return bool(int(match["eth_dst"][:2], 16) & 1)
