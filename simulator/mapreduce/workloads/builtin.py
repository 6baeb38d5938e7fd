"""The three workloads and the cluster of RL-MRCONF, for simulations without a history.

Their proportions are those of grep, wordcount and terasort.
"""

from dataclasses import replace

from simulator.errors import UsageError
from simulator.hadoop.cluster import Cluster, NodeClass
from simulator.hadoop.mapreduce import keys
from simulator.mapreduce.dataflow.splits import FileGroup, Input
from simulator.mapreduce.model import Profile, build_unfitted_profile
from simulator.mapreduce.priors import PRIORS, Prior, get_log_priors
from simulator.mapreduce.workload import MemoryPeaks, Workload
from simulator.units import MB

_NODE = NodeClass(
    30, 16384, vcores=4, cores=4, disk_read_mb_s=280, disk_write_mb_s=75, network_mb_s=119
)
CLUSTER = Cluster((_NODE,), racks=2, uplink_mb_s=1192, hadoop_version=(3, 4, 2))

_INPUT_BYTES = 2048 * MB
_WORD_COUNT = Workload(
    conf={keys.HEAP_RATIO: "0.8"},
    input=Input((FileGroup(_INPUT_BYTES, 1),), 128 * MB, "new"),
    input_records=_INPUT_BYTES / 84,
    map_records=_INPUT_BYTES / 7,
    map_bytes=_INPUT_BYTES / 7 * 11,
    groups=330_000,
    output_bytes=4.5 * MB,
    peaks={"map": MemoryPeaks(350, 460, 120, 0), "reduce": MemoryPeaks(100, 220, 120, 0)},
    combiner=((3e6, 2.1e5), (2e7, 3.2e5), (3e8, 3.3e5)),
    map_spread=0.08,
)
# Each with the CPU of its map and of its reduce function, as the rates map_cpu and reduce_cpu.
WORKLOADS = {
    "search": (
        replace(
            _WORD_COUNT,
            map_records=_INPUT_BYTES / 40,
            map_bytes=_INPUT_BYTES / 40 * 16,
            groups=75_000,
            output_bytes=2.0 * MB,
            combiner=((2.5e6, 6e4), (5e7, 7.5e4)),
        ),
        2.5,
        1.0,
    ),
    "index": (_WORD_COUNT, 0.5, 1.0),
    "terasort": (
        replace(
            _WORD_COUNT,
            input_records=_INPUT_BYTES / 100,
            map_records=_INPUT_BYTES / 100,
            map_bytes=_INPUT_BYTES * 1.02,
            groups=_INPUT_BYTES / 100,
            output_bytes=_INPUT_BYTES,
            combiner=(),
        ),
        0.6,
        0.7,
    ),
}


def build_builtin_profile(name: str) -> Profile:
    if name not in WORKLOADS:
        raise UsageError(f"--workload takes {', '.join(WORKLOADS)}; not {name!r}")
    workload, map_cpu, reduce_cpu = WORKLOADS[name]
    # The job and its nodes are defined, so only the framework's own costs stay uncertain.
    priors = {rate: Prior(median, min(spread, 0.2)) for rate, (median, spread) in PRIORS.items()}
    priors |= {
        "map_cpu": Prior(map_cpu, 0),
        "reduce_cpu": Prior(reduce_cpu, 0),
        "cpu_time_factor": Prior(1, 0),
    }
    return build_unfitted_profile(workload, *get_log_priors(priors))
