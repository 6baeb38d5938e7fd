"""Measures `flows evaluate` on the paper's 16 million packets, saved as a pcap and as a CSV.

python -m benchmarks.flows_speed    (needs 1.3 GB of temporary files, and dpkt and cachetools)
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import cachetools
import dpkt
import numpy as np
import pyarrow as pa
import pyarrow.csv

from simulator.flows.traffic import TrafficMix
from tests.support.packets import build_pcap, build_rule_frame
from tuner.flows.policies import PolicyName
from tuner.terminal.formatting import format_table

CAPACITY = 512
SNAPSHOT_LENGTH = 42  # the Ethernet, IPv4 and UDP headers
REFERENCE_PACKET_COUNT = 1_000_000  # the reference's time is extrapolated from these


def write_traces(traffic, pcap_path, csv_path):
    frames = [build_rule_frame(rule_id)[:SNAPSHOT_LENGTH] for rule_id in range(traffic.rule_count)]
    frame_bytes = np.array([list(frame) for frame in frames], np.uint8)
    schema = pa.schema({"time": pa.float64(), "rule": pa.int64()})
    with pcap_path.open("wb") as pcap_file, pa.csv.CSVWriter(csv_path, schema) as csv_writer:
        pcap_file.write(build_pcap([]))
        for times_s, rule_ids in traffic.generate_packets(seed=100):
            csv_writer.write_table(pa.table([times_s.round(6), rule_ids], schema=schema))
            lengths = np.full(len(times_s), SNAPSHOT_LENGTH)
            timestamps = np.divmod(np.round(times_s * 1e6), 10**6)
            headers = np.column_stack([*timestamps, lengths, lengths]).astype("<u4").view(np.uint8)
            pcap_file.write(np.hstack([headers, frame_bytes[rule_ids]]).tobytes())


def write_trace_without_bursts(path):
    traffic = TrafficMix(flow_count=1_000_000, mouse_flow=(1, 1), elephant_fraction=0)
    batches = traffic.generate_packets(seed=100)
    columns = [np.concatenate(column) for column in zip(*batches, strict=True)]
    pa.csv.write_csv(pa.table(columns, names=["time", "rule"]), path)


def measure_command(trace_path, policy):
    """Return the packet count, the elapsed seconds and the peak memory in MB."""
    command = [Path(sys.executable).with_name("mrtune"), "flows", "evaluate", trace_path, "--json"]
    command += ["--capacity", str(CAPACITY), "--policy", policy]
    start_time = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        packet_count = json.load(process.stdout)["packets"]
        _, _, usage = os.wait4(process.pid, 0)
    return packet_count, time.perf_counter() - start_time, usage.ru_maxrss // 1024


def measure_reference_s_per_packet(pcap_path):
    """Time a typical script: dpkt's reader, a slice for the addresses, and cachetools' LRU."""
    cache = cachetools.LRUCache(CAPACITY)
    start_time = time.perf_counter()
    with pcap_path.open("rb") as file:
        for _, frame in islice(dpkt.pcap.Reader(file), REFERENCE_PACKET_COUNT):
            cache[frame[26:34]] = None
    return (time.perf_counter() - start_time) / REFERENCE_PACKET_COUNT


def main():
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_traces(TrafficMix(), directory / "pcap", directory / "csv")
        write_trace_without_bursts(directory / "no bursts")
        runs = [("pcap", policy) for policy in PolicyName]
        runs += [("csv", PolicyName.DQN), ("no bursts", PolicyName.DQN)]
        rows = [(name, policy, *measure_command(directory / name, policy)) for name, policy in runs]
        packet_count = rows[0][2]
        reference_s = packet_count * measure_reference_s_per_packet(directory / "pcap")
    rows.append(("pcap", "dpkt and cachetools' LRU", packet_count, reference_s, None))
    print(format_table(("Trace", "Policy", "Packets", "Seconds", "Peak MB"), rows))


if __name__ == "__main__":
    main()
