"""Decodes the fields that the controller uses from the messages of a switch.

os-ken's parsers of whole messages are not used: they are slow, loop forever on an entry of length
0, and fail on experimenter instructions. A malformed message makes these functions raise.
"""

import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache

from os_ken.ofproto import ofproto_v1_3 as protocol
from os_ken.ofproto import ofproto_v1_3_parser as parser

from connectors.openflow.messages import (
    TLV_HEADER,
    ErrorMessage,
    PacketIn,
    PortDescription,
    Rule,
    RuleStats,
)

_FEATURES_REPLY = struct.Struct("!8xQ")  # datapath id
_PORT_STATUS = struct.Struct("!8xB7x")  # reason
_PACKET_IN = struct.Struct("!16xQ2xH")  # cookie, length of the match
_PACKET_IN_MATCH_OFFSET = 24
_FLOW_REMOVED = struct.Struct("!8xQ")  # cookie
_ERROR = struct.Struct("!8xHH")  # type, code
_EXPERIMENTER_ERROR = struct.Struct("!10xHI")  # exp_type, experimenter id
_FLOW_MOD_PREFIX = struct.Struct("!xB6xQ")  # message type, cookie
_FLOW_STATS = struct.Struct("!12xH10xQQ8x")  # priority, cookie, packet count
_TABLE_FEATURES = struct.Struct("!2xB57xI")  # table id, maximum entry count
_OUTPUT_ACTION = struct.Struct("!4xI")  # port
_ACTION_INSTRUCTION_TYPES = (protocol.OFPIT_APPLY_ACTIONS, protocol.OFPIT_WRITE_ACTIONS)


def decode_datapath_id(features_reply: bytes) -> int:
    return int(_FEATURES_REPLY.unpack_from(features_reply)[0])


def decode_port_descriptions(reply_parts: Sequence[bytes]) -> list[PortDescription]:
    return [
        _decode_port(part, offset)
        for part in reply_parts
        for offset in range(protocol.OFP_MULTIPART_REPLY_SIZE, len(part), protocol.OFP_PORT_SIZE)
    ]


def decode_port_status(message: bytes) -> PortDescription:
    """Return the port's new state. A deleted port is down."""
    (reason,) = _PORT_STATUS.unpack_from(message)
    port = _decode_port(message, _PORT_STATUS.size)
    return port._replace(is_up=False) if reason == protocol.OFPPR_DELETE else port


def decode_packet_in(message: bytes) -> PacketIn:
    cookie, match_length = _PACKET_IN.unpack_from(message)
    match_end = _PACKET_IN_MATCH_OFFSET + match_length
    in_port = _decode_in_port(message[_PACKET_IN_MATCH_OFFSET:match_end])
    # The match is padded to a multiple of 8 bytes, and 2 more bytes of padding follow it.
    return PacketIn(in_port, message[match_end + -match_length % 8 + 2 :], cookie)


def decode_removed_cookie(flow_removed: bytes) -> int:
    return int(_FLOW_REMOVED.unpack_from(flow_removed)[0])


def decode_error(message: bytes) -> ErrorMessage:
    error_type, code = _ERROR.unpack_from(message)
    if error_type == protocol.OFPET_EXPERIMENTER:  # has another layout, without a code
        exp_type, experimenter_id = _EXPERIMENTER_ERROR.unpack_from(message)
        description = f"error {exp_type} of experimenter {experimenter_id:#010x}"
        request = message[_EXPERIMENTER_ERROR.size :]
    else:
        type_name = protocol.ofp_error_type_to_str(error_type)
        description = f"{type_name}, {protocol.ofp_error_code_to_str(error_type, code)}"
        request = message[_ERROR.size :]
    table_full_error = (protocol.OFPET_FLOW_MOD_FAILED, protocol.OFPFMFC_TABLE_FULL)
    return ErrorMessage(description, _find_cookie(request), (error_type, code) == table_full_error)


def decode_packet_counts(flow_stats_parts: Sequence[bytes]) -> dict[int, int]:
    """Return each rule's packet count, by cookie."""
    packet_counts = {}
    for part in flow_stats_parts:
        for entry in _split_multipart_entries(part):
            _, cookie, packet_count = _FLOW_STATS.unpack_from(entry)
            packet_counts[cookie] = packet_count
    return packet_counts


def decode_rule_stats(flow_stats_part: bytes) -> list[RuleStats]:
    """Return the rules in one part of a reply. Of their actions, only outputs are decoded."""
    rule_stats = []
    for entry in _split_multipart_entries(flow_stats_part):
        priority, cookie, packet_count = _FLOW_STATS.unpack_from(entry)
        match = parser.OFPMatch.parser(entry, _FLOW_STATS.size)
        instructions = entry[_FLOW_STATS.size + match.length + -match.length % 8 :]
        rule = Rule(dict(match.items()), _decode_output_ports(instructions), priority, cookie)
        rule_stats.append(RuleStats(rule, packet_count))
    return rule_stats


def decode_table_sizes(table_features_parts: Sequence[bytes]) -> dict[int, int]:
    """Return each table's maximum entry count, by table id."""
    return dict(
        _TABLE_FEATURES.unpack_from(entry)
        for part in table_features_parts
        for entry in _split_multipart_entries(part)
    )


def _decode_port(message: bytes, offset: int) -> PortDescription:
    port = parser.OFPPort.parser(message, offset)
    is_down = port.state & protocol.OFPPS_LINK_DOWN or port.config & protocol.OFPPC_PORT_DOWN
    return PortDescription(port.port_no, port.name.decode(errors="replace"), not is_down)


@lru_cache(2**12)
def _decode_in_port(match: bytes) -> int:
    return int(parser.OFPMatch.parser(match, 0)["in_port"])


def _find_cookie(request: bytes) -> int | None:
    """Return the cookie if `request`, the prefix that an error quotes, is of a flow mod."""
    if len(request) < _FLOW_MOD_PREFIX.size:
        return None
    message_type, cookie = _FLOW_MOD_PREFIX.unpack_from(request)
    return cookie if message_type == protocol.OFPT_FLOW_MOD else None


def _decode_output_ports(instructions: bytes) -> tuple[int, ...]:
    output_ports = []
    for instruction_type, instruction in _split_tlvs(instructions):
        if instruction_type in _ACTION_INSTRUCTION_TYPES:
            actions = instruction[protocol.OFP_INSTRUCTION_ACTIONS_SIZE :]
            for action_type, action in _split_tlvs(actions):
                if action_type == protocol.OFPAT_OUTPUT:
                    output_ports.append(_OUTPUT_ACTION.unpack_from(action)[0])
    return tuple(output_ports)


def _split_multipart_entries(part: bytes) -> Iterator[bytes]:
    return _split_entries(part[protocol.OFP_MULTIPART_REPLY_SIZE :], length_offset=0)


def _split_tlvs(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the type and the bytes of each instruction or action in `data`."""
    for entry in _split_entries(data, length_offset=2):
        yield TLV_HEADER.unpack_from(entry)[0], entry


def _split_entries(data: bytes, length_offset: int) -> Iterator[bytes]:
    """Yield the consecutive entries of `data`, each with its 16-bit length at `length_offset`."""
    start = 0
    while start < len(data):
        length = data[start + length_offset] << 8 | data[start + length_offset + 1]
        if not TLV_HEADER.size <= length <= len(data) - start:
            raise ValueError(f"invalid entry length {length}")
        yield data[start : start + length]
        start += length
