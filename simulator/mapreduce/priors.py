"""The cost rates that a history does not state, and the prior of each.

Each prior is log-normal, and each rate is fitted to every job. CPU costs are in seconds of a
reference core, on which an ApplicationMaster sets a job up in 2.8 s; `cpu_time_factor` converts
them to the job's own nodes. A wide prior means that the job decides the value; a narrow one that
Hadoop or the JVM does.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from simulator.modelling.batch import Array
from simulator.modelling.map_estimation import GaussianPrior

NANO = 1e-9


class Prior(NamedTuple):
    median: float
    spread: float  # the standard deviation of the logarithm


# The agent's checkpoint reads the rates by index, so their order and number must not change.
PRIORS = {
    # The nodes
    "cpu_time_factor": Prior(1.0, 0.6),
    "cores": Prior(4, 0.4),  # of a node, if YARN cannot tell; the history moves the median
    "usable_core_share": Prior(0.96, 0.04),  # the daemons and the ApplicationMaster take the rest
    "contention_overhead": Prior(0.35, 0.4),  # more CPU for the same work when tasks share cores
    "disk_mb_s": Prior(300, 0.8),  # of a node
    "network_mb_s": Prior(200, 0.8),  # of a node
    # Waits
    "submission_s": Prior(1.5, 2.0),  # the queue, and the ApplicationMaster's launch
    "am_setup_s": Prior(2.8, 0.15),
    "allocation_factor": Prior(1.0, 0.15),  # scales the waits for heartbeats
    "stall_share": Prior(0.8, 0.5),  # of a gap between waves, during which the cores idle too
    "commit_s": Prior(0.06, 1.5),
    # A task's JVM
    "jvm_start_cpu": Prior(3.0, 0.15),  # before CPU_MILLISECONDS starts to count
    "jvm_start_threads": Prior(1.75, 0.1),
    "task_setup_cpu": Prior(1.2, 0.4),  # in CPU_MILLISECONDS, but spent on no record
    "jit_cpu": Prior(1.45, 0.4),  # compiling the hot loops, and interpreting them until then
    "jit_midpoint_cpu": Prior(1.5, 0.4),  # the processing by which half of that is done
    "gc_share": Prior(0.007, 1.4),
    # Ratios to the serial collector
    "g1_processing_factor": Prior(1.03, 0.05),
    "g1_start_factor": Prior(1.02, 0.04),
    "parallel_processing_factor": Prior(1.01, 0.04),
    # Ratios of C1 only to tiered compilation
    "c1_processing_factor": Prior(1.65, 0.25),
    "c1_warm_up_factor": Prior(0.4, 0.2),
    "c1_start_factor": Prior(0.57, 0.1),
    "c1_am_setup_factor": Prior(0.85, 0.08),
    # User code
    "map_cpu": Prior(1.0, 2.0),  # scales 5 ns a byte, 200 ns a record in and 100 ns a record out
    "map_wait": Prior(0.01, 2.5),  # scales the same, for time spent off the CPU
    "map_threads": Prior(0.85, 0.15),
    "script_share": Prior(0.55, 0.25),  # of a streaming job's user code, outside the JVM
    "reduce_cpu": Prior(1.0, 2.0),  # scales 200 ns a record in and 2 ns a byte out
    "reduce_wait": Prior(0.01, 2.5),
    # The framework
    "compare_cpu": Prior(37 * NANO, 0.6),  # one comparison, in a buffer that fits the CPU's cache
    "cache_miss_overhead": Prior(0.3, 0.4),  # added to that for each doubling of the buffer
    "record_cpu": Prior(130 * NANO, 0.4),  # to write a record, or to read and merge one
    "reduce_merge_factor": Prior(1.2, 0.5),  # scales that in reducers, which compare across maps
    "read_back_cpu": Prior(80 * NANO, 0.5),  # for a record from disk, over one from memory
    "byte_cpu": Prior(1.0 * NANO, 0.4),  # to move a byte to or from a local file
    "syscall_cpu": Prior(0.6 * NANO, 0.5),  # for each byte, in system calls of 4 kB
    "page_fault_cpu": Prior(0.001, 0.5),  # for each MB of the sort buffer, as it is allocated
    "spill_cpu": Prior(0.005, 0.7),
    "segment_cpu": Prior(1e-4, 0.7),  # to write one reducer's part of a spill, and open it again
    "fetch_cpu": Prior(1.1 * NANO, 0.5),
    "serve_cpu": Prior(1.0 * NANO, 0.5),  # by the DataNode and NodeManager, for each byte
    "fetch_latency_s": Prior(0.005, 0.8),  # for each map's output
    "fast_codec_cpu": Prior(1.2 * NANO, 0.4),  # to compress a byte with Snappy or LZ4
    "zlib_cpu": Prior(40 * NANO, 0.4),
    "compression_exponent": Prior(1.0, 0.5),  # of a codec's typical ratio, for this job's data
    # Scheduling
    "speculation_waste": Prior(0.55, 0.5),
    "straggler_factor": Prior(0.5, 0.5),
}
RATE_NAMES = tuple(PRIORS)

Rates = Mapping[str, Array]


def build_rates(log_parameters: Array) -> Rates:
    """Return the rates by name, as columns that broadcast against a batch of settings.

    Each row of `log_parameters` is one set of rates.
    """
    return dict(zip(RATE_NAMES, np.exp(log_parameters).T[:, :, None], strict=True))


def get_log_priors(priors: Mapping[str, Prior]) -> GaussianPrior:
    """Return the prior of the rates' logarithms, in the order of RATE_NAMES."""
    medians, spreads = np.array([priors[name] for name in RATE_NAMES]).T
    return GaussianPrior(np.log(medians), spreads)
