"""The OpenFlow server's error isolation and barriers, against fake switches."""

import asyncio
import socket
import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from os_ken.ofproto import ofproto_v1_3 as protocol

from connectors.openflow import Application, Rule, decoding, serve_switches
from simulator.errors import ConfigurationError, UsageError
from tests.support.fake_switch import (
    build_experimenter_error,
    build_flow_stats,
    build_message,
    build_multipart_reply,
    open_controller_thread,
)
from tests.support.waiting import wait_until

EMPTY_MATCH = struct.pack("!HH4x", protocol.OFPMT_OXM, 4)


@pytest.fixture
def controller():
    with open_controller_thread() as controller:
        yield controller


class Reflector(Application):
    """Reads each switch's rules, and sends every packet back to its port."""

    def __init__(self):
        self.rules = {}  # by datapath id
        self.errors = []

    async def manage_switch(self, switch):
        self.rules[switch.datapath_id] = [stats.rule for stats in await switch.fetch_rules()]

    def handle_packet_in(self, switch, packet):
        switch.send_packet(packet.frame, [packet.in_port])

    def handle_error(self, switch, error):
        self.errors.append(error)


def connect_switch(controller, application, datapath_id, **overrides):
    switch = controller.connect_switch(datapath_id, **overrides)
    wait_until(lambda: datapath_id in application.rules, 30)
    return switch


def assert_served(switch):
    switch.sent_frames.clear()
    switch.send_packet_in(1, b"frame")
    wait_until(lambda: switch.sent_frames == [(1, b"frame")], 30)


def reply_with_entries(entries):
    """Return a `flow_stats` override that replies with the bytes `entries`."""
    return lambda switch, _, xid: switch.send_message(
        build_multipart_reply(protocol.OFPMP_FLOW, entries, xid)
    )


def test_experimenter_error_reaches_the_application(controller):
    application = Reflector()
    controller.start(application)
    switch = connect_switch(controller, application, 1)
    switch.send_message(build_experimenter_error())
    assert_served(switch)
    assert application.errors == [("error 7 of experimenter 0x00002320", None, False)]


@pytest.mark.parametrize(
    "message_type",
    [
        protocol.OFPT_ERROR,
        protocol.OFPT_PACKET_IN,
        protocol.OFPT_FLOW_REMOVED,
        protocol.OFPT_PORT_STATUS,
    ],
)
def test_truncated_message_closes_only_its_connection(controller, message_type):
    application = Reflector()
    controller.start(application)
    healthy = connect_switch(controller, application, 1)
    faulty = connect_switch(controller, application, 2)
    faulty.send_message(build_message(message_type, b"\xff"))
    assert "switch 0000000000000002" in controller.wait_for_log("malformed message")
    wait_until(lambda: faulty.is_closed, 30)
    assert_served(healthy)


@pytest.mark.parametrize(
    "method", ["manage_switch", "handle_packet_in", "handle_error", "handle_disconnect"]
)
def test_application_exception_closes_only_its_connection(controller, method):
    def fail_for_second_switch(self, switch, *arguments):
        if switch.datapath_id == 2:
            raise KeyError("bug")
        return getattr(Reflector, method)(self, switch, *arguments)

    application = type("FailingReflector", (Reflector,), {method: fail_for_second_switch})()
    controller.start(application)
    healthy = connect_switch(controller, application, 1)
    faulty = controller.connect_switch(2)
    controller.wait_for_log("0002 connected")
    faulty.send_packet_in(1, b"frame")
    faulty.send_message(build_experimenter_error())
    if method == "handle_disconnect":
        faulty.close()
    controller.wait_for_log("0002 at 127.0.0.1: internal error: KeyError('bug')")
    wait_until(lambda: faulty.is_closed, 30)
    assert_served(healthy)


@pytest.mark.parametrize(
    "entries",
    [
        bytes(48) + EMPTY_MATCH,
        build_flow_stats(1, 1, EMPTY_MATCH + struct.pack("!HH4x", protocol.OFPIT_GOTO_TABLE, 0)),
        build_flow_stats(
            1, 1, EMPTY_MATCH + struct.pack("!HH20x", protocol.OFPIT_APPLY_ACTIONS, 24)
        ),
    ],
    ids=["entry", "instruction", "action"],
)
def test_zero_length_in_a_reply_does_not_block_the_event_loop(controller, entries):
    application = Reflector()
    controller.start(application)
    healthy = connect_switch(controller, application, 1)
    controller.connect_switch(2, flow_stats=reply_with_entries(entries))
    controller.wait_for_log("invalid entry length 0")
    assert_served(healthy)


@given(st.binary(max_size=40))
def test_decoding_arbitrary_instructions_terminates(instructions):
    entry = build_flow_stats(7, 1, EMPTY_MATCH + instructions)
    with suppress(ValueError, IndexError, struct.error):
        (stats,) = decoding.decode_rule_stats(build_multipart_reply(protocol.OFPMP_FLOW, entry, 1))
        assert stats.rule.cookie == 7


def test_rule_with_an_experimenter_instruction_is_listed(controller):
    application = Reflector()
    controller.start(application)
    instruction = struct.pack("!HHI", protocol.OFPIT_EXPERIMENTER, 8, 0x2320)
    entries = build_flow_stats(7, 5, EMPTY_MATCH + instruction)
    connect_switch(controller, application, 1, flow_stats=reply_with_entries(entries))
    assert application.rules[1] == [Rule({}, (), priority=5, cookie=7)]


def test_multipart_reply_has_a_size_limit(controller, monkeypatch):
    def reply_without_end(switch, _, xid):
        part = build_multipart_reply(
            protocol.OFPMP_FLOW, bytes(60_000), xid, protocol.OFPMPF_REPLY_MORE
        )
        switch.send_message(part * 20)

    monkeypatch.setattr("connectors.openflow.switch.MAX_REPLY_BYTES", 2**20)
    controller.start(Reflector())
    controller.connect_switch(1, flow_stats=reply_without_end)
    controller.wait_for_log("a multipart reply exceeds 1 MB")


def test_duplicate_datapath_id_does_not_displace_a_live_switch(controller):
    application = Reflector()
    controller.start(application)
    first = connect_switch(controller, application, 1)
    duplicate = controller.connect_switch(1)
    controller.wait_for_log("has the same datapath id")
    wait_until(lambda: duplicate.is_closed, 30)
    assert_served(first)


def test_reconnect_replaces_a_half_open_connection(controller, monkeypatch):
    monkeypatch.setattr("connectors.openflow.server.STALE_CONNECTION_TIMEOUT_S", 0.05)
    application = Reflector()
    controller.start(application)
    stale = connect_switch(controller, application, 1, echo=lambda *_: None)
    application.rules.clear()
    assert_served(connect_switch(controller, application, 1))
    wait_until(lambda: stale.is_closed, 30)


def test_barriers_separate_order_dependent_messages(controller):
    class Updater(Application):
        async def manage_switch(self, switch):
            switch.delete_rules(1)
            switch.delete_rules(2)
            switch.add_rule(Rule({"in_port": 1}, (), 1, cookie=3))
            switch.add_rule(Rule({"in_port": 2}, (), 1, cookie=4))
            switch.delete_rules(3)
            await switch.request_barrier()
            switch.add_rule(Rule({"in_port": 1}, (), 1, cookie=5))
            await switch.fetch_packet_counts(0, 0)

    controller.start(Updater())
    switch = controller.connect_switch(1)
    wait_until(lambda: "flow_stats" in switch.operations, 30)
    assert " ".join(switch.operations) == (
        "delete delete barrier add add barrier delete barrier add barrier flow_stats"
    )


def test_unusable_listen_address_is_named():
    with pytest.raises(UsageError, match="'localhost'"):
        asyncio.run(serve_switches(Application(), "localhost", print))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(ConfigurationError, match=f"{address}: Address already in use"):
            asyncio.run(serve_switches(Application(), address, print))
