"""The connection to one switch."""

import asyncio
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from os_ken.ofproto import ofproto_v1_3 as protocol
from os_ken.ofproto import ofproto_v1_3_parser as parser
from os_ken.ofproto.ofproto_protocol import ProtocolDesc

from connectors.openflow import decoding, encoding
from connectors.openflow.application import Application
from connectors.openflow.messages import (
    ALL_COOKIE_BITS,
    CONTROLLER_PORT,
    HEADER,
    LOCAL_PORT,
    ErrorMessage,
    PortDescription,
    Rule,
    RuleStats,
)
from simulator.units import MB

IDLE_TIMEOUT_S = 10  # the first one sends an echo request, and the second closes the connection
MAX_REPLY_BYTES = 256 * MB  # enough for the statistics of a million rules

_READ_SIZE = 1 << 16
_MULTIPART_FLAGS = slice(10, 12)
_OPENFLOW_1_3 = ProtocolDesc(protocol.OFP_VERSION)
_BARRIER_REQUEST = encoding.encode_message(protocol.OFPT_BARRIER_REQUEST)


class SwitchError(Exception):
    """The peer timed out, rejected a request, or violated OpenFlow 1.3."""


@dataclass
class _PendingRequest:
    reply_type: int
    future: asyncio.Future[list[bytes]]
    reply_parts: list[bytes] = field(default_factory=list)
    reply_bytes: int = 0


class Switch:
    """A connected switch. Messages are sent in one batch when the caller next yields.

    A switch may reorder the messages between two barriers. A barrier is therefore inserted between
    an add and a delete, in either order, and between a flow mod and a read of the rules.
    """

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.datapath_id = 0
        self.name = ""  # of its local port, which Open vSwitch names after the bridge
        self.port_states: dict[int, bool] = {}  # by port number: whether the port is up
        self.application = Application()
        self._reader = reader
        self._writer = writer
        self._send_buffer: list[bytes] = []
        self._request_counter = itertools.count()
        self._pending_requests: dict[int, _PendingRequest] = {}  # by xid
        self._command_since_barrier: int | None = None  # OFPFC_ADD or OFPFC_DELETE

    def add_rule(self, rule: Rule) -> None:
        self._send_flow_mod(protocol.OFPFC_ADD, encoding.encode_flow_add(rule))

    def delete_rules(self, cookie: int, cookie_mask: int = ALL_COOKIE_BITS) -> None:
        """Delete by cookie, never by match, so that other applications' rules are safe."""
        self._send_flow_mod(protocol.OFPFC_DELETE, encoding.encode_flow_delete(cookie, cookie_mask))

    def send_packet(
        self, frame: bytes, output_ports: Sequence[int], in_port: int = CONTROLLER_PORT
    ) -> None:
        self._send_message(encoding.encode_packet_out(frame, output_ports, in_port))

    def request_barrier(self) -> asyncio.Future[list[bytes]]:
        """Return a future that completes once all earlier messages are applied or rejected.

        A disconnect cancels it.
        """
        self._command_since_barrier = None
        request = parser.OFPBarrierRequest(_OPENFLOW_1_3)
        return self._send_request(request, protocol.OFPT_BARRIER_REPLY)

    async def fetch_rules(self, cookie: int = 0, cookie_mask: int = 0) -> list[RuleStats]:
        """Return the rules of table 0 that match `cookie` under `cookie_mask`; by default, all."""
        rule_stats = []
        for part in await self._request_flow_stats(cookie, cookie_mask):
            rule_stats += _decode_message(decoding.decode_rule_stats, part)
            await asyncio.sleep(0)  # a large table must not starve the other switches
        return rule_stats

    async def fetch_packet_counts(self, cookie: int, cookie_mask: int) -> dict[int, int]:
        """Return the packet counts by cookie, much faster than `fetch_rules` does."""
        parts = await self._request_flow_stats(cookie, cookie_mask)
        return _decode_message(decoding.decode_packet_counts, parts)

    async def fetch_table_size(self) -> int | None:
        """Return the maximum rule count of table 0, or None if the switch does not report it."""
        request = parser.OFPTableFeaturesStatsRequest(_OPENFLOW_1_3, 0, [])
        try:
            parts = await self._send_request(request, protocol.OFPT_MULTIPART_REPLY)
        except SwitchError:
            return None
        return _decode_message(decoding.decode_table_sizes, parts).get(0)

    async def check_alive(self, timeout_s: float) -> bool:
        """Return whether the switch replies to an echo request within `timeout_s`."""
        reply = self._send_request(parser.OFPEchoRequest(_OPENFLOW_1_3), protocol.OFPT_ECHO_REPLY)
        await asyncio.wait([reply], timeout=timeout_s)
        reply.cancel()  # has no effect if the reply arrived
        return not reply.cancelled() and reply.exception() is None

    async def perform_handshake(self) -> None:
        """Fill in `datapath_id`, `name` and `port_states`. `receive_messages` must be running."""
        self._send_message(encoding.encode_message(protocol.OFPT_HELLO))
        request = parser.OFPFeaturesRequest(_OPENFLOW_1_3)
        (features_reply,) = await self._send_request(request, protocol.OFPT_FEATURES_REPLY)
        self.datapath_id = _decode_message(decoding.decode_datapath_id, features_reply)
        request = parser.OFPPortDescStatsRequest(_OPENFLOW_1_3)
        parts = await self._send_request(request, protocol.OFPT_MULTIPART_REPLY)
        for port in _decode_message(decoding.decode_port_descriptions, parts):
            if port.number == LOCAL_PORT:
                self.name = port.name
            elif port.number not in self.port_states:  # a port status may already have set it
                self._update_port_state(port)

    async def receive_messages(self) -> None:
        """Dispatch incoming messages until the connection closes."""
        buffer = b""
        while chunk := await self._read_chunk():
            buffer += chunk
            start = 0
            while len(buffer) - start >= HEADER.size:
                version, message_type, length, xid = HEADER.unpack_from(buffer, start)
                is_newer_hello = (
                    message_type == protocol.OFPT_HELLO and version > protocol.OFP_VERSION
                )
                if length < HEADER.size or not (version == protocol.OFP_VERSION or is_newer_hello):
                    raise SwitchError("the peer does not use OpenFlow 1.3")
                if start + length > len(buffer):
                    break
                self._dispatch_message(message_type, xid, buffer[start : start + length])
                start += length
            buffer = buffer[start:]
            await asyncio.sleep(0)  # a busy switch must not starve the others

    def close(self) -> None:
        self._writer.transport.abort()
        for request in self._pending_requests.values():
            request.future.cancel()

    async def _read_chunk(self) -> bytes:
        """Return the next bytes from the switch, or none if the connection is closed."""
        for _ in range(2):
            try:
                async with asyncio.timeout(IDLE_TIMEOUT_S):
                    await self._writer.drain()
                    return await self._reader.read(_READ_SIZE)
            except TimeoutError:
                self._send_message(encoding.encode_message(protocol.OFPT_ECHO_REQUEST))
            except OSError:
                return b""
        raise SwitchError(f"no response for {2 * IDLE_TIMEOUT_S} s")

    def _dispatch_message(self, message_type: int, xid: int, message: bytes) -> None:
        match message_type:
            case protocol.OFPT_PACKET_IN:
                packet = _decode_message(decoding.decode_packet_in, message)
                self.application.handle_packet_in(self, packet)
            case protocol.OFPT_FLOW_REMOVED:
                cookie = _decode_message(decoding.decode_removed_cookie, message)
                self.application.handle_flow_removed(self, cookie)
            case protocol.OFPT_ECHO_REQUEST:
                body = message[HEADER.size :]
                self._send_message(encoding.encode_message(protocol.OFPT_ECHO_REPLY, body, xid))
            case protocol.OFPT_PORT_STATUS:
                self._update_port_state(_decode_message(decoding.decode_port_status, message))
            case protocol.OFPT_ERROR:
                self._handle_error(xid, _decode_message(decoding.decode_error, message))
            case _:
                request = self._pending_requests.get(xid)
                if request and request.reply_type == message_type:
                    self._handle_reply(xid, request, message)

    def _update_port_state(self, port: PortDescription) -> None:
        if port.number <= protocol.OFPP_MAX and self.port_states.get(port.number) != port.is_up:
            self.port_states[port.number] = port.is_up
            self.application.handle_port_change(self, port.number, port.is_up)

    def _handle_error(self, xid: int, error: ErrorMessage) -> None:
        request = self._pending_requests.pop(xid, None)
        if request is None:
            self.application.handle_error(self, error)
        elif not request.future.cancelled():
            request.future.set_exception(SwitchError(f"request rejected: {error.description}"))

    def _handle_reply(self, xid: int, request: _PendingRequest, message: bytes) -> None:
        request.reply_parts.append(message)
        request.reply_bytes += len(message)
        if request.reply_bytes > MAX_REPLY_BYTES:
            raise SwitchError(f"a multipart reply exceeds {MAX_REPLY_BYTES // MB} MB")
        is_multipart = request.reply_type == protocol.OFPT_MULTIPART_REPLY
        if is_multipart and int.from_bytes(message[_MULTIPART_FLAGS]) & protocol.OFPMPF_REPLY_MORE:
            return
        del self._pending_requests[xid]
        if not request.future.cancelled():
            request.future.set_result(request.reply_parts)

    def _request_flow_stats(self, cookie: int, cookie_mask: int) -> asyncio.Future[list[bytes]]:
        self._separate_flow_mods()
        request = parser.OFPFlowStatsRequest(
            _OPENFLOW_1_3, table_id=0, cookie=cookie, cookie_mask=cookie_mask
        )
        return self._send_request(request, protocol.OFPT_MULTIPART_REPLY)

    def _send_flow_mod(self, command: int, message: bytes) -> None:
        if command != self._command_since_barrier:
            self._separate_flow_mods()
            self._command_since_barrier = command
        self._send_message(message)

    def _separate_flow_mods(self) -> None:
        """Send a barrier if a flow mod follows the last one. Its reply is not awaited."""
        if self._command_since_barrier is not None:
            self._send_message(_BARRIER_REQUEST)
            self._command_since_barrier = None

    def _send_request(self, request: Any, reply_type: int) -> asyncio.Future[list[bytes]]:
        """Send the os-ken message `request`, and return a future of its reply's parts."""
        xid = next(self._request_counter) % protocol.MAX_XID + 1  # other messages have xid 0
        future = asyncio.get_running_loop().create_future()
        self._pending_requests[xid] = _PendingRequest(reply_type, future)
        self._send_message(encoding.encode_request(request, xid))
        if self._writer.is_closing():
            future.cancel()
        return future

    def _send_message(self, message: bytes) -> None:
        if not self._send_buffer:
            asyncio.get_running_loop().call_soon(self._flush_send_buffer)
        self._send_buffer.append(message)

    def _flush_send_buffer(self) -> None:
        if not self._writer.is_closing():
            self._writer.write(b"".join(self._send_buffer))
        self._send_buffer.clear()


def _decode_message[Encoded, Decoded](
    decode: Callable[[Encoded], Decoded], message: Encoded
) -> Decoded:
    try:
        return decode(message)
    except Exception as error:  # os-ken's field parsers raise many unrelated types
        raise SwitchError(f"malformed message: {error}") from error
