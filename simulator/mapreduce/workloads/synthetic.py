"""Random jobs on random clusters, to train and evaluate agents on.

Sizes and shuffle ratios loosely follow Facebook's 2010 trace, published with SWIM, in which many
jobs have no reducers and most are small. Small jobs differ little, so fewer are drawn here.

Seeded results depend on the order of the draws.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simulator.hadoop.cluster import Cluster, NodeClass, Scheduler
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.parameters import CODECS, PARAMETERS
from simulator.mapreduce.dataflow.splits import FileGroup, Input, SplitStrategy
from simulator.mapreduce.model import Profile, build_unfitted_profile
from simulator.mapreduce.priors import PRIORS, Prior, get_log_priors
from simulator.mapreduce.risk import FailureRisk
from simulator.mapreduce.workload import MemoryPeaks, Workload
from simulator.units import MB

_POPULATION_PRIORS = PRIORS | {
    "cpu_time_factor": Prior(1, 0.35),
    "submission_s": Prior(2, 0.5),
    "map_cpu": Prior(1.2, 1.2),
    "reduce_cpu": Prior(1.2, 1.2),
    "map_wait": Prior(0.01, 2),
    "reduce_wait": Prior(0.01, 2),
}
# Values that sites commonly set. None leaves Hadoop's default.
_SITE_VALUES: dict[str, Sequence[object]] = {
    "sort_mb": (None, None, 64, 200, 256, 400),
    "spill_percent": (None, None, None, 0.7, 0.9),
    "sort_factor": (None, None, 48, 64, 100),
    "slowstart": (None, None, 0.8, 0.95),
    "parallel_copies": (None, None, 10, 30),
    "io_buffer": (None, None, 2**16, 2**17),
    "map_memory_mb": (None, None, 1536, 2048, 3072, 4096),
    "reduce_memory_mb": (None, None, 2048, 3072, 4096, 8192),
    "map_speculative": (None, None, "false"),
    "reduce_speculative": (None, None, "false"),
    "compress": (None, None, "true"),
    "codec": (None, CODECS["snappy"], CODECS["snappy"]),
}
_SPLIT_STRATEGIES: Sequence[SplitStrategy] = (
    "new",
    "new",
    "new",
    "new",
    "old",
    "old",
    "combined",
    "fixed",
)
_HADOOP_2 = (2, 10, 2)
_HADOOP_3 = (3, 4, 2)
_NATIVE_MB = 120
_MAX_HIVE_REDUCERS = 1009


class _RandomSampler:
    def __init__(self, generator: np.random.Generator) -> None:
        self.generator = generator

    def draw_log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.generator.uniform(math.log(low), math.log(high)))

    def choose[T](self, values: Sequence[T]) -> T:
        return values[int(self.generator.integers(len(values)))]

    def draw_bool(self, probability: float) -> bool:
        return self.generator.random() < probability


def draw_command(generator: np.random.Generator) -> tuple[list[Profile], Cluster]:
    """Return one job or a chain of two, and a cluster on which they can run."""
    sampler = _RandomSampler(generator)
    while True:
        cluster = _draw_cluster(sampler)
        workloads = _draw_workloads(sampler, cluster)
        if not any(FailureRisk(job, cluster).find_certain_violations() for job in workloads):
            break
    means, stds = get_log_priors(_POPULATION_PRIORS)
    log_parameters = means + stds * np.clip(generator.standard_normal(len(means)), -2.5, 2.5)
    profiles = [
        build_unfitted_profile(job, log_parameters, stds.clip(max=0.2)) for job in workloads
    ]
    return profiles, cluster


def _draw_cluster(sampler: _RandomSampler) -> Cluster:
    count = 1 if sampler.draw_bool(0.3) else round(sampler.draw_log_uniform(2, 200))
    cores = sampler.choose((2, 2, 4, 8, 16) if count == 1 else (4, 8, 12, 16, 32))
    memory_gb = max(cores * sampler.choose((2, 4, 4, 6)), 8)
    node = NodeClass(count, memory_gb * 1024, vcores=max(cores, 8), cores=cores)
    slow_node = replace(node, count=count // 3, speed=sampler.draw_log_uniform(0.5, 0.9))
    step_mb = sampler.choose((512, 1024, 1024, 1024, 2048))
    nodes = (node, slow_node) if slow_node.count and sampler.draw_bool(0.25) else (node,)
    maximum_mb = sampler.choose((8192, 16384))
    scheduler = Scheduler(step_mb, maximum_mb, step_mb, counts_vcores=sampler.draw_bool(0.3))
    uplink_mb_s = sampler.draw_log_uniform(500, 5000)
    is_shared = count > 4 and sampler.draw_bool(0.4)
    return Cluster(
        nodes=nodes,
        scheduler=scheduler,
        racks=math.ceil(count / 20),
        uplink_mb_s=uplink_mb_s,
        queue_share=sampler.draw_log_uniform(0.1, 1) if is_shared else 1,
        hadoop_version=_HADOOP_3 if sampler.draw_bool(0.7) else _HADOOP_2,
    )


def _draw_workloads(sampler: _RandomSampler, cluster: Cluster) -> list[Workload]:
    site_conf = _draw_site_conf(sampler)
    if sampler.draw_bool(0.15):
        input_bytes = sampler.draw_log_uniform(MB, 200 * MB)
    else:
        cores = sum(node.count * (node.cores or 0) for node in cluster.nodes)
        input_bytes = cores * sampler.draw_log_uniform(10, 2000) * MB
    first = _draw_workload(sampler, cluster, site_conf, input_bytes)
    if sampler.draw_bool(0.15):
        return [first, _draw_workload(sampler, cluster, site_conf, first.output_bytes + MB)]
    return [first]


def _draw_site_conf(sampler: _RandomSampler) -> dict[str, str]:
    conf = {keys.HEAP_RATIO: "0.8", "yarn.nodemanager.vmem-check-enabled": "false"}
    values = {name: sampler.choose(options) for name, options in _SITE_VALUES.items()}
    keeps_defaults = sampler.draw_bool(0.3)
    for name, value in values.items():
        if value is not None and not keeps_defaults:
            conf[PARAMETERS[name].key] = str(value)
    return conf


def _draw_input(sampler: _RandomSampler, input_bytes: float) -> Input:
    strategy = sampler.choose(_SPLIT_STRATEGIES)
    block_bytes = sampler.choose((128, 128, 256)) * MB
    if strategy == "combined":
        split_count = math.ceil(input_bytes / (2 * block_bytes))
        splits = FileGroup(int(input_bytes / split_count), split_count)
        return Input((splits,), block_bytes, strategy, combined_max=2 * block_bytes)
    max_file_mb = 500 if strategy == "fixed" else 8000
    typical_bytes = sampler.draw_log_uniform(0.3 * MB, max_file_mb * MB)
    file_count = min(math.ceil(input_bytes / typical_bytes), 20_000)
    log_std = sampler.draw_log_uniform(0.02, 0.8)
    sizes = np.sort(sampler.generator.lognormal(0, log_std, min(file_count, 4)))[::-1]
    count_per_size = file_count // len(sizes)
    sizes *= input_bytes / count_per_size / sizes.sum()
    files = tuple(FileGroup(int(size) + 1, count_per_size) for size in sizes)
    return Input(files, block_bytes, strategy)


def _draw_workload(
    sampler: _RandomSampler, cluster: Cluster, site_conf: dict[str, str], input_bytes: float
) -> Workload:
    draw = sampler.draw_log_uniform
    job_input = _draw_input(sampler, input_bytes)
    map_bytes = input_bytes * (draw(0.3, 3) if sampler.draw_bool(0.65) else draw(1e-3, 0.3))
    map_records = map_bytes / draw(10, 400) + 1
    groups = max(map_records * draw(1e-4, 1), 1)
    has_combiner = groups < 0.05 * map_records and sampler.draw_bool(0.7)
    spill_records = min(map_records / 2, 1e6)
    spill_groups = max(min(spill_records, groups) * draw(0.2, 0.9), 1)
    reduces = math.ceil((input_bytes if has_combiner else map_bytes) / draw(200 * MB, 8000 * MB))

    conf = dict(site_conf)
    is_map_only = sampler.draw_bool(0.25)
    conf[PARAMETERS["reduces"].key] = str(0 if is_map_only else min(reduces, _MAX_HIVE_REDUCERS))
    conf["mapred.mapper.new-api"] = str(job_input.split_strategy != "old").lower()
    if job_input.split_strategy == "combined":
        conf[PARAMETERS["split_max"].key] = str(job_input.combined_max)
    elif job_input.split_strategy == "old" and sampler.draw_bool(0.5):
        conf["mapred.mapper.class"] = "org.apache.hadoop.streaming.PipeMapper"

    input_records = input_bytes / draw(30, 2000)
    if has_combiner:
        output_bytes = map_bytes * groups / map_records
    else:
        output_bytes = input_bytes * draw(1e-3, 1.5)
    heaviest_key_share = draw(0.003, 0.3)
    is_skewed = sampler.draw_bool(0.3)
    map_spread = draw(0.03, 0.3)
    slowest_map = draw(1, 2.5) if sampler.draw_bool(0.2) else 1
    remote_share = draw(0.02, 0.5)
    workload = Workload(
        conf=conf,
        input=job_input,
        input_records=input_records,
        map_records=map_records,
        map_bytes=map_bytes,
        groups=groups,
        output_bytes=output_bytes,
        peaks={},
        combiner=((spill_records, spill_groups), (map_records, groups)) if has_combiner else (),
        heaviest_key_share=heaviest_key_share if is_skewed else 0.0,
        map_spread=map_spread,
        slowest_map=slowest_map,
        remote_share=remote_share if cluster.node_count > 3 else 0.0,
        default_collector="g1" if cluster.hadoop_version == _HADOOP_3 else "parallel",
    )
    return replace(workload, peaks=_draw_peaks(sampler, workload))


def _draw_peaks(sampler: _RandomSampler, workload: Workload) -> dict[str, MemoryPeaks]:
    peaks = {}
    for kind, buffer_mb in (("map", workload.settings["sort_mb"]), ("reduce", 0)):
        needed_mb = buffer_mb + sampler.draw_log_uniform(100, 1200)
        heap_mb = min(needed_mb, 0.95 * workload.settings[f"{kind}_heap_mb"])
        peaks[kind] = MemoryPeaks(heap_mb, heap_mb + _NATIVE_MB, _NATIVE_MB, virtual=0)
    return peaks
