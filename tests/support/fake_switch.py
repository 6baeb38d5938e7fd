"""A fake OpenFlow 1.3 switch on loopback, for behavior that Open vSwitch never shows."""

import asyncio
import socket
import struct
import threading
from contextlib import ExitStack, contextmanager, suppress

from os_ken.ofproto import ofproto_v1_3 as protocol

from connectors.openflow import ALL_COOKIE_BITS, serve_switches
from tests.support.waiting import wait_until

TIMEOUT_S = 30

_HEADER = struct.Struct("!BBHI")
_FLOW_MOD = struct.Struct("!8xQQxB4xH16x")  # cookie, cookie mask, command, priority
_FLOW_STATS = struct.Struct("!H10xH10xQ16x")  # length, priority, cookie
_OPERATION_NAMES = {protocol.OFPFC_ADD: "add", protocol.OFPFC_DELETE: "delete"}


def build_message(message_type, body=b"", xid=0):
    return _HEADER.pack(protocol.OFP_VERSION, message_type, _HEADER.size + len(body), xid) + body


def build_multipart_reply(multipart_type, body, xid, flags=0):
    header = struct.pack("!HH4x", multipart_type, flags)
    return build_message(protocol.OFPT_MULTIPART_REPLY, header + body, xid)


def build_flow_stats(cookie, priority, match_and_instructions):
    length = _FLOW_STATS.size + len(match_and_instructions)
    return _FLOW_STATS.pack(length, priority, cookie) + match_and_instructions


def build_error(error_type, code, request=b"", xid=0):
    body = struct.pack("!HH", error_type, code) + request[:64]
    return build_message(protocol.OFPT_ERROR, body, xid)


def build_experimenter_error(request=b""):
    body = struct.pack("!HHI", protocol.OFPET_EXPERIMENTER, 7, 0x2320) + request[:64]
    return build_message(protocol.OFPT_ERROR, body)


class FakeSwitch:
    """Connects to a controller, and replies to its requests on a thread.

    `overrides` maps an operation (add, delete, barrier, echo or flow_stats) to a function that
    replaces its handling. The function takes the switch, the message and its xid.
    """

    def __init__(self, controller_port, datapath_id, **overrides):
        self.overrides = overrides
        self.operations = []  # those received, in order
        self.rules = {}  # flow statistics entries, by cookie
        self.sent_frames = []  # the port and the frame of each packet-out
        self.peers = {}  # by port: the switch and the port at the other end of the link
        self.is_closed = False
        self._datapath_id = datapath_id
        self._send_lock = threading.Lock()
        self._socket = socket.create_connection(("127.0.0.1", controller_port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.send_message(build_message(protocol.OFPT_HELLO))
        self._thread = threading.Thread(target=self._receive_messages)
        self._thread.start()

    def send_message(self, message):
        with self._send_lock, suppress(OSError):
            self._socket.sendall(message)

    def send_packet_in(self, port, frame):
        fields = struct.pack("!IH2xQ", protocol.OFP_NO_BUFFER, len(frame), ALL_COOKIE_BITS)
        match = struct.pack("!HHII6x", protocol.OFPMT_OXM, 12, protocol.OXM_OF_IN_PORT, port)
        self.send_message(build_message(protocol.OFPT_PACKET_IN, fields + match + frame))

    def add_link(self, port, peer, peer_port):
        self.peers[port] = peer, peer_port
        peer.peers[peer_port] = self, port

    def close(self):
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._socket.close()

    def _receive_messages(self):
        with suppress(OSError), self._socket.makefile("rb") as stream:
            while header := stream.read(_HEADER.size):
                _, message_type, length, xid = _HEADER.unpack(header)
                self._handle_message(message_type, header + stream.read(length - len(header)), xid)
        self.is_closed = True

    def _handle_message(self, message_type, message, xid):
        multipart_type = int.from_bytes(message[8:10])
        match message_type:
            case protocol.OFPT_FEATURES_REQUEST:
                body = struct.pack("!Q16x", self._datapath_id)
                self.send_message(build_message(protocol.OFPT_FEATURES_REPLY, body, xid))
            case protocol.OFPT_MULTIPART_REQUEST if multipart_type == protocol.OFPMP_PORT_DESC:
                ports = b"".join(struct.pack("!I60x", number) for number in range(1, 5))
                self.send_message(build_multipart_reply(multipart_type, ports, xid))
            case protocol.OFPT_MULTIPART_REQUEST if multipart_type == protocol.OFPMP_FLOW:
                if not self._call_override("flow_stats", message, xid):
                    entries = b"".join(self.rules.values())
                    self.send_message(build_multipart_reply(multipart_type, entries, xid))
            case protocol.OFPT_MULTIPART_REQUEST:
                error = protocol.OFPET_BAD_REQUEST, protocol.OFPBRC_BAD_MULTIPART
                self.send_message(build_error(*error, message, xid))
            case protocol.OFPT_BARRIER_REQUEST:
                if not self._call_override("barrier", message, xid):
                    self.send_message(build_message(protocol.OFPT_BARRIER_REPLY, xid=xid))
            case protocol.OFPT_ECHO_REQUEST:
                if not self._call_override("echo", message, xid):
                    self.send_message(build_message(protocol.OFPT_ECHO_REPLY, xid=xid))
            case protocol.OFPT_FLOW_MOD:
                self._handle_flow_mod(message, xid)
            case protocol.OFPT_PACKET_OUT:
                self._handle_packet_out(message)

    def _call_override(self, operation, message, xid):
        """Record `operation`, and return whether an override handled it."""
        self.operations.append(operation)
        override = self.overrides.get(operation)
        if override:
            override(self, message, xid)
        return bool(override)

    def _handle_flow_mod(self, message, xid):
        cookie, cookie_mask, command, priority = _FLOW_MOD.unpack_from(message)
        if self._call_override(_OPERATION_NAMES[command], message, xid):
            return
        if command == protocol.OFPFC_ADD:
            entry = build_flow_stats(cookie, priority, message[_FLOW_MOD.size :])
            self.rules = self.rules | {cookie: entry}  # a copy, as tests read it on another thread
        else:
            self.rules = {
                rule_cookie: entry
                for rule_cookie, entry in self.rules.items()
                if (rule_cookie ^ cookie) & cookie_mask
            }

    def _handle_packet_out(self, message):
        port = int.from_bytes(message[28:32])  # of its only action
        frame = message[40:]
        self.sent_frames.append((port, frame))
        if port in self.peers:
            peer, peer_port = self.peers[port]
            peer.send_packet_in(peer_port, frame)


class ControllerThread:
    """Serves applications on loopback in this process, and connects fake switches to them."""

    def __init__(self, cleanup):
        self.log = []
        self._cleanup = cleanup
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]

    def start(self, application):
        """Serve `application`. The cleanup fails if the server has stopped by itself."""
        stop_requested = threading.Event()
        errors = []

        async def serve_until_stopped():
            server = asyncio.create_task(
                serve_switches(application, str(self.port), self.log.append)
            )
            while not stop_requested.is_set():
                await asyncio.sleep(0.01)
            if server.done():
                errors.append(server.exception())

        def stop_server():
            stop_requested.set()
            thread.join(TIMEOUT_S)
            assert not thread.is_alive(), "the event loop is blocked"
            assert not errors

        thread = threading.Thread(target=lambda: asyncio.run(serve_until_stopped()), daemon=True)
        thread.start()
        self._cleanup.callback(stop_server)
        self.wait_for_log("Listening")

    def connect_switch(self, datapath_id, **overrides):
        switch = FakeSwitch(self.port, datapath_id, **overrides)
        self._cleanup.callback(switch.close)
        return switch

    def wait_for_log(self, text):
        """Return the first log line that contains `text`."""
        return wait_until(
            lambda: next((line for line in self.log if text in line), None), TIMEOUT_S, text
        )


@contextmanager
def open_controller_thread():
    with ExitStack() as cleanup:
        yield ControllerThread(cleanup)
