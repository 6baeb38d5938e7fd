"""Encodes the messages that the controller sends.

Building os-ken's objects for each packet-in would limit the packet rate, so flow mods and
packet-outs are assembled from cached fragments.
"""

import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from os_ken.ofproto import ofproto_v1_3 as protocol
from os_ken.ofproto import ofproto_v1_3_parser as parser

from connectors.openflow.messages import HEADER, TLV_HEADER, Rule

_FLOW_MOD = struct.Struct(protocol.OFP_FLOW_MOD_PACK_STR0)
_PACKET_OUT = struct.Struct(protocol.OFP_PACKET_OUT_PACK_STR)


def encode_message(message_type: int, body: bytes = b"", xid: int = 0) -> bytes:
    return HEADER.pack(protocol.OFP_VERSION, message_type, HEADER.size + len(body), xid) + body


def encode_request(request: Any, xid: int) -> bytes:
    """Return the bytes of the os-ken message `request`."""
    request.set_xid(xid)
    request.serialize()
    return bytes(request.buf)


def encode_flow_add(rule: Rule) -> bytes:
    fields = _pack_flow_mod(protocol.OFPFC_ADD, rule.cookie, 0, rule.table_id, rule.priority)
    instructions = _encode_instructions(tuple(rule.output_ports), rule.goto_table_id)
    return encode_message(protocol.OFPT_FLOW_MOD, fields + _encode_match(rule.match) + instructions)


def encode_flow_delete(cookie: int, cookie_mask: int) -> bytes:
    fields = _pack_flow_mod(protocol.OFPFC_DELETE, cookie, cookie_mask, protocol.OFPTT_ALL, 0)
    return encode_message(protocol.OFPT_FLOW_MOD, fields + _encode_match({}))


def encode_packet_out(frame: bytes, output_ports: Sequence[int], in_port: int) -> bytes:
    instruction = _encode_instructions(tuple(output_ports), None)
    actions = instruction[protocol.OFP_INSTRUCTION_ACTIONS_SIZE :]
    fields = _PACKET_OUT.pack(protocol.OFP_NO_BUFFER, in_port, len(actions))
    return encode_message(protocol.OFPT_PACKET_OUT, fields + actions + frame)


def _pack_flow_mod(
    command: int, cookie: int, cookie_mask: int, table_id: int, priority: int
) -> bytes:
    return _FLOW_MOD.pack(
        cookie,
        cookie_mask,
        table_id,
        command,
        0,  # no idle timeout
        0,  # no hard timeout
        priority,
        protocol.OFP_NO_BUFFER,
        protocol.OFPP_ANY,
        protocol.OFPG_ANY,
        protocol.OFPFF_SEND_FLOW_REM,
    )


def _encode_match(match: Mapping[str, Any]) -> bytes:
    # Sorting by OXM field number puts each field after its prerequisites.
    fields = b"".join(sorted(_encode_match_field(name, value) for name, value in match.items()))
    length = TLV_HEADER.size + len(fields)
    return TLV_HEADER.pack(protocol.OFPMT_OXM, length) + fields + bytes(-length % 8)


@lru_cache(2**16)
def _encode_match_field(name: str, value: Any) -> bytes:
    buffer = bytearray()
    protocol.oxm_serialize(*protocol.oxm_from_user(name, value), buffer, 0)
    return bytes(buffer)


@lru_cache(2**12)
def _encode_instructions(output_ports: tuple[int, ...], goto_table_id: int | None) -> bytes:
    actions = [parser.OFPActionOutput(port, protocol.OFPCML_NO_BUFFER) for port in output_ports]
    buffer = bytearray()
    parser.OFPInstructionActions(protocol.OFPIT_APPLY_ACTIONS, actions).serialize(buffer, 0)
    if goto_table_id:
        parser.OFPInstructionGotoTable(goto_table_id).serialize(buffer, len(buffer))
    return bytes(buffer)
