"""The application of `flows control`, against fake switches."""

from itertools import pairwise

import pytest

from simulator.flows.eviction import LRU_SETTING, EvictionPolicy
from tests.support.fake_switch import build_experimenter_error, open_controller_thread
from tests.support.packets import (
    ARP_PAYLOAD,
    BROADCAST_ADDRESS,
    MAC_2,
    build_frame,
    build_rule_frame,
)
from tests.support.waiting import wait_until
from tuner.flows.controller import FlowController
from tuner.flows.text import format_control_summary

CAPACITY = 2


@pytest.fixture
def controller():
    with open_controller_thread() as controller:
        controller.application = FlowController(
            CAPACITY,
            lambda capacity: EvictionPolicy(capacity, [LRU_SETTING]),
            False,
            controller.log.append,
        )
        controller.start(controller.application)
        yield controller


def connect_switch(controller, datapath_id):
    switch = controller.connect_switch(datapath_id)
    controller.wait_for_log(f"{datapath_id:016x} is ready")
    switch.send_packet_in(2, build_frame(ARP_PAYLOAD, MAC_2, BROADCAST_ADDRESS))
    return switch


def forward_frames(switch, rule_ids):
    frames = [build_rule_frame(rule_id) for rule_id in rule_ids]
    for frame in frames:
        switch.send_packet_in(1, frame)
    wait_until(lambda: (2, frames[-1]) in switch.sent_frames, 30)


def test_experimenter_error_is_logged_and_both_switches_keep_forwarding(controller):
    healthy = connect_switch(controller, 1)
    faulty = connect_switch(controller, 2)
    faulty.overrides["add"] = lambda switch, message, _: switch.send_message(
        build_experimenter_error(message)
    )
    forward_frames(faulty, [1])
    controller.wait_for_log("0002 rejected a message: error 7 of experimenter 0x00002320")
    forward_frames(faulty, [2])
    forward_frames(healthy, [1, 2])
    assert len(healthy.rules) == CAPACITY + 1

    lines = format_control_summary(controller.application.build_summary()).splitlines()
    counters = dict(zip(lines[0].split(), lines[1].split(), strict=True))
    assert (counters["packet_ins"], counters["installs"], counters["refusals"]) == ("3", "2", "0")


def test_barriers_separate_evictions_from_installs_and_polls(controller):
    switch = connect_switch(controller, 1)
    forward_frames(switch, range(10))
    forward_frames(switch, range(10, 20))
    assert switch.operations.count("delete") == 20 - CAPACITY
    unordered_pairs = {
        ("delete", "add"),
        ("add", "delete"),
        ("add", "flow_stats"),
        ("delete", "flow_stats"),
    }
    assert unordered_pairs.isdisjoint(pairwise(switch.operations))
