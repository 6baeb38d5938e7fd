import gzip
import threading
import weakref
from functools import partial

import numpy as np
import pyarrow.csv
import pytest

from connectors.traces import Trace
from simulator.errors import ConfigurationError
from tests.support.packets import (
    ARP_PAYLOAD,
    add_ether_type,
    build_frame,
    build_ip_packet,
    build_pcap,
    build_pcapng,
)

REQUEST = build_ip_packet("192.0.2.1", "192.0.2.2")
REPLY = build_ip_packet("192.0.2.2", "192.0.2.1")
PACKETS = [REQUEST, REPLY, build_ip_packet("2001:db8::1", "2001:db8::2"), REQUEST]
PAYLOADS = [add_ether_type(packet) for packet in PACKETS]
FRAMES = [build_frame(payload) for payload in PAYLOADS]
ARP_FRAME = build_frame(ARP_PAYLOAD)
CAPTURES = {
    "pcap": build_pcap(FRAMES),
    "big-endian": build_pcap(FRAMES, byte_order=">"),
    "pcapng": build_pcapng(FRAMES),
    "vlans": build_pcap(
        [build_frame(add_ether_type(packet, range(n % 3))) for n, packet in enumerate(PACKETS)]
    ),
    "cooked": build_pcap([bytes(14) + payload for payload in PAYLOADS], link_type=113),
    "cooked2": build_pcap(
        [payload[:2] + bytes(18) + payload[2:] for payload in PAYLOADS], link_type=276
    ),
    "hdlc": build_pcap([bytes(2) + payload for payload in PAYLOADS], link_type=104),
    "loopback": build_pcap([bytes(4) + packet for packet in PACKETS], link_type=0),
    "raw": build_pcap(PACKETS, link_type=101),
}


@pytest.fixture
def open_trace(tmp_path):
    def write_and_open(content, match_ports=False):
        (tmp_path / "trace").write_bytes(content)
        return Trace(tmp_path / "trace", match_ports)

    return write_and_open


def read_columns(trace):
    """Return the times and the rule ids of all packets in `trace`."""
    return [np.concatenate(column).tolist() for column in zip(*trace, strict=True)]


@pytest.mark.parametrize("capture_format", CAPTURES)
def test_every_capture_format_gives_the_same_rules(open_trace, capture_format):
    assert read_columns(open_trace(CAPTURES[capture_format])) == [[0, 1, 2, 3], [0, 1, 2, 0]]


def test_connections_differ_only_by_protocol_and_ports(open_trace):
    packet_options = [
        {"ports": (1, 2)},
        {"ports": (1, 2), "options": bytes(8)},
        {"ports": (1, 3)},
        {"ports": (1, 2), "protocol": 6},
        {"ports": (1, 2), "protocol": 1},
        {"ports": (7, 8), "protocol": 1},
        {"ports": (1, 2), "fragment": 0x2000},
        {"ports": (9, 9), "fragment": 0x20},
    ]
    packets = [build_ip_packet("192.0.2.1", "192.0.2.2", **options) for options in packet_options]
    content = build_pcap([build_frame(add_ether_type(packet)) for packet in packets])
    assert read_columns(open_trace(content, match_ports=True))[1] == [0, 0, 1, 2, 3, 3, 4, 4]
    assert set(read_columns(open_trace(content))[1]) == {0}


def test_short_and_non_ip_packets_are_counted_and_skipped(open_trace):
    trace = open_trace(build_pcap([ARP_FRAME, FRAMES[0], FRAMES[1][:30], b"", FRAMES[2]]))
    assert read_columns(trace) == [[1, 4], [0, 1]]
    assert trace.skipped_count == 3


@pytest.mark.parametrize("build_capture", [build_pcap, build_pcapng])
@pytest.mark.parametrize("complete_count", [3, 8192, 8200])
def test_truncated_capture_gives_its_complete_packets(open_trace, build_capture, complete_count):
    trace = open_trace(build_capture(FRAMES[:1] * (complete_count + 1))[:-9])
    assert read_columns(trace)[0] == list(range(complete_count))
    assert trace.is_truncated


@pytest.mark.parametrize(
    "content",
    [
        b"time,rule\n0.5,a\n1,b\n2.25,a\n",
        b"0.5,a\n1,b\n2.25,a",
        b"0.5,a,,\r\n1,b,,\r\n2.25,a,,\r\n",
        b"0.5,10.0.0.1|80\n1,10.0.0.1|443\n2.25,10.0.0.1|80\n",
        b"0,5;a\n1;b\n2,25;a\n",
        b"1970-01-01T00:00:00.5Z,a\n1970-01-01T00:00:01Z,b\n1970-01-01T00:00:02.25Z,a\n",
        b"\xef\xbb\xbf0.5,a\r1,b\r2.25,a\r",
        b'\xef\xbb\xbf"Time";"Rule"\r\n0,5;a\r\n1;b\r\n;\r\n2,25;"a"\r\n;\r\n',
        b"My trace,,\n\nRule,bytes, Time (s)\n caf\xe9,1,0.5\n\nb,1, 1\n  \ncaf\xe9 ,1,2.25E+00\n",
        b"sep=\t\ntime\trule\n0.5\ta\n1\tb\n2.25\ta\n",
        b"time,rule\n2.25,a\n0.5,a\n1,b\n",
        b"time,rule\n1970-01-01 00:00:00.5,a\n1970-01-01 00:00:01,b\n1970-01-01 00:00:02.25,a\n",
    ],
)
def test_every_csv_dialect_gives_the_same_packets(open_trace, content):
    assert read_columns(open_trace(content)) == [[0.5, 1, 2.25], [0, 1, 0]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no packets"),
        (b"time,rule", "no packets"),
        (build_pcap([]), "no packets"),
        (build_pcap([ARP_FRAME] * 2), "all 2 are not IP"),
        (build_pcap(FRAMES)[:10], "truncated"),
        (build_pcap(FRAMES, link_type=127), "link type 127"),
        (gzip.compress(build_pcap(FRAMES), mtime=0), "compressed"),
        ("time,rule\n1,a\n".encode("utf-16"), "UTF-16"),
        (b"when,what\n1,a\n", "one `time`"),
        (bytes(range(256)), "neither a pcap nor a CSV"),
        (b"time,rule\n1,a\n\nsoon,b\n3,c\n", "'soon' on line 4"),
        (b"time,rule\n1,a\nnan,b\n", "'nan' on line 3"),
        (b"time,rule\n\xe9,b\n", "on line 2"),
        (b'time,rule\n"1,234",a\n', "'1,234' on line 2"),
        (b"time,rule\n1,a\n2,\n", "no rule on line 3"),
        (b"time,rule\n1,a\n2", "Expected 2 columns"),
    ],
)
def test_invalid_trace_error_names_the_cause(open_trace, content, cause):
    with pytest.raises(ConfigurationError, match=cause):
        read_columns(open_trace(content))


def test_trace_is_sorted_within_the_reorder_window_and_rejected_beyond(open_trace, monkeypatch):
    monkeypatch.setattr("connectors.traces.trace.REORDER_WINDOW", 100)
    times = (np.arange(20_000) + np.random.default_rng(0).integers(100, size=20_000)).tolist()
    frames = FRAMES[:1] * len(times)
    assert read_columns(open_trace(build_pcap(frames, times)))[0] == sorted(times)
    with pytest.raises(ConfigurationError, match="not sorted by time"):
        read_columns(open_trace(build_pcap(frames, [*times[:-1], 5])))


def test_exit_waits_until_a_background_thread_releases_the_row_handler(open_trace, monkeypatch):
    create_parse_options = pyarrow.csv.ParseOptions
    retained_handlers = []
    exit_hooks = []

    def retain_handler(**options):
        retained_handlers.append(options["invalid_row_handler"])
        return create_parse_options(**options)

    monkeypatch.setattr(pyarrow.csv, "ParseOptions", retain_handler)
    monkeypatch.setattr("atexit.register", lambda *call: exit_hooks.append(partial(*call)))
    monkeypatch.setattr("connectors.traces.csv_trace._RELEASE_TIMEOUT_S", 60)
    read_columns(open_trace(b"time,rule\n1,a\n"))
    handler = weakref.ref(retained_handlers[0])
    threading.Timer(0.05, retained_handlers.clear).start()
    for hook in exit_hooks:
        hook()
    assert handler() is None
