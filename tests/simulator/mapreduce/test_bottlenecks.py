"""Slow disks and links: how they are learned from a history, and how they are named."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.simulated_runs import simulate_run
from simulator.mapreduce.bottlenecks import Resource, find_bottlenecks
from simulator.mapreduce.calibration.fitting import fit_profile
from simulator.mapreduce.dataflow.job_flow import compute_dataflow
from simulator.mapreduce.priors import RATE_NAMES
from simulator.mapreduce.settings_batch import build_batch
from simulator.mapreduce.workloads.builtin import CLUSTER, build_builtin_profile
from tests.support.real_runs import load_baseline, load_profile, predict_runtime_s

FAST_DEVICES = {"disk_read_mb_s": 5000, "disk_write_mb_s": 5000, "network_mb_s": 5000}
UNKNOWN_DEVICES = dict.fromkeys(FAST_DEVICES)
SLOW_DISKS = {"disk_read_mb_s": 40, "disk_write_mb_s": 40}


def build_cluster(**node_fields):
    return replace(CLUSTER, nodes=(replace(CLUSTER.nodes[0], **FAST_DEVICES | node_fields),))


def build_sort(**rate_factors):
    profile = build_builtin_profile("terasort")
    workload = profile.workload.scale_input(20)
    workload = replace(workload, conf={**workload.conf, "mapreduce.job.reduces": "60"})
    offsets = np.log([rate_factors.get(name, 1) for name in RATE_NAMES])
    return replace(
        profile,
        workload=workload,
        log_parameters=profile.log_parameters + offsets,
        ensemble=profile.ensemble + offsets,
    )


def find_own_bottlenecks(profile, cluster):
    return find_bottlenecks(profile, cluster, compute_dataflow(profile.workload, {}))


def compute_speedup(profile, cluster, **changes):
    return predict_runtime_s(profile, cluster) / predict_runtime_s(profile, cluster, **changes)


@pytest.mark.parametrize(
    ("cluster", "phase", "expected"),
    [
        (build_cluster(), "maps", Resource.CPU),
        (build_cluster(**SLOW_DISKS), "maps", Resource.DISK),
        (build_cluster(network_mb_s=10), "maps", Resource.CPU),
        (build_cluster(network_mb_s=10), "reduces", Resource.NETWORK),
        (replace(build_cluster(), uplink_mb_s=50), "reduces", Resource.NETWORK),
        (replace(build_cluster(), queue_share=0.05), "maps", Resource.CONTAINERS),
    ],
)
def test_the_limiting_resource_is_named(cluster, phase, expected):
    assert find_own_bottlenecks(build_sort(), cluster)[phase] == [expected]


def test_data_that_outgrows_the_page_cache_is_limited_by_the_disks():
    profile = build_sort()
    profile = replace(profile, workload=profile.workload.scale_input(2.5))
    assert find_own_bottlenecks(profile, CLUSTER)["maps"] == [Resource.DISK]


def test_a_map_only_job_has_no_reduce_bottleneck():
    profile = build_sort()
    flow = compute_dataflow(profile.workload, build_batch([{"reduces": 0}]))
    assert list(find_bottlenecks(profile, CLUSTER, flow)) == ["maps"]


@pytest.mark.parametrize(
    ("rate_factors", "node_fields", "expected"),
    [({}, SLOW_DISKS, Resource.DISK), ({"map_wait": 10_000}, {}, Resource.JOB_WAITS)],
)
def test_one_run_tells_a_slow_disk_from_code_that_waits(rate_factors, node_fields, expected):
    true_profile, true_cluster = build_sort(**rate_factors), build_cluster(**node_fields)
    cluster = build_cluster(**UNKNOWN_DEVICES)
    profile = fit_profile([simulate_run(true_profile, true_cluster, {})], cluster)
    assert find_own_bottlenecks(profile, cluster)["maps"] == [expected]
    assert compute_speedup(profile, cluster, sort_mb=256) == pytest.approx(
        compute_speedup(true_profile, true_cluster, sort_mb=256), rel=0.15
    )


def test_a_real_run_on_slow_disks_shows_that_spills_cost_time():
    cluster = load_baseline("terasort-2").cluster
    profile = load_profile("terasort-2")
    assert 12 < profile.rates["disk_mb_s"].item() < 50  # the sandbox's disks wrote 25 MB/s
    assert compute_speedup(profile, cluster, sort_mb=256) > 1.1
    assert compute_speedup(profile, cluster, sort_mb=8) < 0.95
