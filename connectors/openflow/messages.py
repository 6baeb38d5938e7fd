"""The contents of the OpenFlow messages that applications send and receive."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from os_ken.ofproto import ofproto_v1_3 as protocol

CONTROLLER_PORT: int = protocol.OFPP_CONTROLLER
FLOOD_PORT: int = protocol.OFPP_FLOOD
LOCAL_PORT: int = protocol.OFPP_LOCAL  # the switch's own IP stack; not in `Switch.port_states`
ALL_COOKIE_BITS = 2**64 - 1

HEADER = struct.Struct(protocol.OFP_HEADER_PACK_STR)  # version, type, length, xid
TLV_HEADER = struct.Struct("!HH")  # the type and length of a match, instruction or action


class Rule(NamedTuple):
    """A flow entry. Adding one replaces any other of the same table, match and priority."""

    match: Mapping[str, Any]  # os-ken's field names: {"eth_type": 0x800, "ipv4_dst": "10.0.0.1"}
    output_ports: Sequence[int]  # if empty, and without `goto_table_id`, the packet is dropped
    priority: int
    cookie: int
    table_id: int = 0
    goto_table_id: int | None = None


class RuleStats(NamedTuple):
    rule: Rule
    packet_count: int  # Open vSwitch's counters lag by up to a second


class PacketIn(NamedTuple):
    in_port: int
    frame: bytes
    cookie: int  # of the rule that sent it, or ALL_COOKIE_BITS if the switch does not know


class ErrorMessage(NamedTuple):
    description: str
    cookie: int | None  # of the rejected flow mod; None for any other request
    is_table_full: bool


class PortDescription(NamedTuple):
    number: int
    name: str
    is_up: bool
