"""Fitting a job, and the effect of settings and hardware on its predicted runtime."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import accuracy
from simulator.errors import HistoryError
from simulator.hadoop.cluster import Cluster, NodeClass, Scheduler
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.mapreduce.calibration.cluster_inference import infer_cluster
from simulator.mapreduce.calibration.fitting import fit_profile
from simulator.mapreduce.containers import count_slots
from simulator.mapreduce.dataflow.job_flow import complete_settings
from simulator.mapreduce.settings_batch import build_batch
from simulator.mapreduce.workloads.builtin import CLUSTER, build_builtin_profile
from simulator.units import MB
from tests.support.real_runs import (
    load_baseline,
    load_first_job,
    load_profile,
    predict_runtime_s,
    replace_counters,
    stretch_run,
)

SANDBOX = load_baseline("terasort").cluster
NODE = CLUSTER.nodes[0]


def build_large_profile(name, **fields):
    small = build_builtin_profile(name)
    return replace(small, workload=replace(small.workload.scale_input(100), **fields))


def build_cluster(**fields):
    return replace(CLUSTER, nodes=(replace(NODE, **fields),))


@pytest.mark.slow
def test_unseen_real_runs_are_predicted_from_one_run():
    cases = [
        case
        for runs in accuracy.load_corpus_jobs().values()
        for case in accuracy.build_cases(runs, 1)
    ]
    assert len(cases) > 50
    assert np.median([abs(case.error) for case in cases]) < 0.1
    assert 0.7 <= np.mean([case.in_range for case in cases]) <= 0.95


@pytest.mark.parametrize("slowdown", [0.4, 3])
def test_a_node_of_another_speed_is_fitted(slowdown):
    job = stretch_run(load_first_job("terasort"), slowdown)
    slower = [
        a._replace(
            counters={
                **a.counters,
                "CPU_MILLISECONDS": a.counters.get("CPU_MILLISECONDS", 0) * slowdown,
            }
        )
        for a in job.attempts
    ]
    profile = fit_profile([replace(job, attempts=slower)], SANDBOX)
    assert predict_runtime_s(profile, SANDBOX) == pytest.approx(job.runtime_s, rel=0.06)


def test_a_long_wait_in_the_queue_is_not_blamed_on_the_settings():
    job = load_first_job("terasort")
    waited = replace(
        stretch_run(job, 1, {"mapreduce.task.io.sort.factor": "50"}),
        submit_ms=job.submit_ms - 600_000,
    )
    profile = fit_profile([job, job, waited], SANDBOX)
    assert predict_runtime_s(profile, SANDBOX, sort_factor=50) == pytest.approx(
        job.runtime_s, rel=0.08
    )


def test_the_range_widens_with_what_a_run_cannot_show():
    def estimate_log_std(profile, **changes):
        return profile.estimate_uncertainty(SANDBOX, build_batch([changes]))[0]

    job = load_first_job("terasort")
    baseline_std = estimate_log_std(load_profile("terasort"))
    assert estimate_log_std(load_profile("terasort"), compress=True) > 1.5 * baseline_std
    assert estimate_log_std(fit_profile([job] * 3, SANDBOX)) < baseline_std
    unknown = fit_profile([replace(replace_counters(job, CPU_MILLISECONDS=None), conf={})], SANDBOX)
    assert estimate_log_std(unknown, sort_mb=30) > 1.3 * estimate_log_std(
        load_profile("terasort"), sort_mb=30
    )


def test_missing_counters_stop_with_a_reason():
    with pytest.raises(HistoryError, match="no MAP_OUTPUT_BYTES counter"):
        fit_profile([replace_counters(load_first_job("terasort"), MAP_OUTPUT_BYTES=None)], SANDBOX)


def test_a_run_that_dropped_tasks_is_not_modelled():
    job = load_first_job("terasort")
    with pytest.raises(HistoryError, match="dropped tasks"):
        fit_profile([replace(job, maps=job.maps + 1)], SANDBOX)


def test_the_history_alone_shows_the_sandbox():
    job = load_first_job("small-files")
    inferred = infer_cluster([job])
    assert (inferred.node_count, inferred.nodes[0].memory_mb, inferred.hosts) == (1, 8192, 1)
    from_history_s, from_yarn_s = (
        predict_runtime_s(fit_profile([job], c), c, map_limit=1) for c in (inferred, SANDBOX)
    )
    assert from_history_s == pytest.approx(from_yarn_s, rel=0.15)


@pytest.mark.parametrize(
    ("cluster", "changes", "count"),
    [
        (Cluster((NodeClass(1, 8192),)), {}, 6),
        (Cluster((NodeClass(1, 8192),)), {"map_memory_mb": 1025}, 3),
        (Cluster((NodeClass(2, 8192, 4),), Scheduler(counts_vcores=True)), {}, 7),
        (Cluster((NodeClass(2, 8192), NodeClass(3, 3000))), {}, 20),
        (Cluster((NodeClass(10, 8192),), queue_share=0.25), {}, 18),
        (Cluster((NodeClass(10, 8192),)), {"map_limit": 5}, 5),
    ],
)
def test_containers_at_once(cluster, changes, count):
    settings = complete_settings(load_profile("terasort").workload, build_batch([changes]))
    assert count_slots(cluster, settings, "map")[0] == count


@pytest.mark.parametrize(
    "slower_cluster",
    [
        build_cluster(count=10),
        build_cluster(disk_write_mb_s=15),
        build_cluster(network_mb_s=10),
        replace(CLUSTER, uplink_mb_s=50),
        replace(CLUSTER, queue_share=0.05),
        replace(CLUSTER, nodes=(replace(NODE, count=15), replace(NODE, count=15, speed=0.2))),
    ],
)
def test_each_limit_of_a_cluster_costs_time(slower_cluster):
    sort = build_large_profile("terasort")
    assert predict_runtime_s(sort, slower_cluster, reduces=200) > 1.15 * predict_runtime_s(
        sort, CLUSTER, reduces=200
    )


def test_nodes_too_small_for_a_container_add_nothing():
    more = replace(CLUSTER, nodes=(NODE, replace(NODE, memory_mb=512)))
    assert predict_runtime_s(build_large_profile("search"), more) == pytest.approx(
        predict_runtime_s(build_large_profile("search"), CLUSTER), 0.01
    )


def test_compression_pays_only_where_the_network_is_the_limit():
    def compute_speedup(profile, cluster, **changes):
        compressed_s = predict_runtime_s(profile, cluster, compress=True, **changes)
        return predict_runtime_s(profile, cluster, **changes) / compressed_s

    sort = build_large_profile("terasort", conf={"dfs.replication": "1"})
    assert compute_speedup(sort, build_cluster(network_mb_s=10), reduces=200, codec="snappy") > 1.3
    assert compute_speedup(load_profile("terasort"), SANDBOX, codec="zlib") < 0.75


def test_replicas_and_remote_reads_load_the_network():
    slow = build_cluster(network_mb_s=10)
    sort = build_large_profile("terasort")
    single = build_large_profile("terasort", conf={**sort.workload.conf, "dfs.replication": "1"})
    assert predict_runtime_s(single, slow, reduces=200) < 0.8 * predict_runtime_s(
        sort, slow, reduces=200
    )
    assert predict_runtime_s(
        build_large_profile("search", remote_share=0.9), slow
    ) > 1.3 * predict_runtime_s(build_large_profile("search"), slow)


def test_speculation_covers_a_slow_node_but_not_skew():
    def compute_speedup(profile, cluster, kind, **changes):
        off = predict_runtime_s(profile, cluster, **{f"{kind}_speculative": False}, **changes)
        return off / predict_runtime_s(profile, cluster, **changes)

    with_slow_node = replace(CLUSTER, nodes=(NODE, replace(NODE, count=1, speed=0.1)))
    assert compute_speedup(build_builtin_profile("index"), with_slow_node, "map") > 1.3
    assert (
        compute_speedup(
            build_large_profile("terasort", heaviest_key_share=0.3), CLUSTER, "reduce", reduces=100
        )
        < 1.03
    )


def test_more_reducers_do_not_divide_a_heavy_key():
    def compute_speedup(profile):
        return predict_runtime_s(profile, CLUSTER, reduces=10) / predict_runtime_s(
            profile, CLUSTER, reduces=100
        )

    assert (
        compute_speedup(build_large_profile("terasort", heaviest_key_share=0.5))
        < 1.3
        < 2
        < compute_speedup(build_large_profile("terasort"))
    )


def test_c1_only_helps_short_tasks_and_slows_long_ones():
    def compute_speedup(profile, cluster, **changes):
        return predict_runtime_s(profile, cluster, **changes) / predict_runtime_s(
            profile, cluster, map_quick_jit=True, **changes
        )

    assert compute_speedup(load_profile("small-files"), SANDBOX) > 1.2
    assert compute_speedup(build_large_profile("search"), CLUSTER, split_min=2048 * MB) < 0.9


def test_any_legal_settings_give_a_finite_time_and_a_batch_equals_its_rows():
    random = np.random.default_rng(0)
    rows = 5000
    batch = {}
    for name, parameter in PARAMETERS.items():
        if parameter.choices or isinstance(parameter.default, bool):
            batch[name] = random.integers(len(parameter.choices) or 2, size=rows).astype(float)
        elif isinstance(parameter.default, float):
            batch[name] = random.choice([parameter.min_value, 0.3, 0.9, 1.0], rows)
        else:
            batch[name] = (
                random.choice(
                    [max(parameter.min_value, 1), 64, min(parameter.max_value, 2**30)], rows
                )
                * 1.0
            )
    for profile, cluster in (
        (load_profile("wordcount"), SANDBOX),
        (build_large_profile("terasort"), CLUSTER),
    ):
        with np.errstate(divide="raise", over="raise", invalid="raise"):
            predictions = np.array(profile.predict(cluster, batch))
        assert np.isfinite(predictions).all() and (predictions[:2] > 0).all()
        last = profile.predict(cluster, {name: column[-1:] for name, column in batch.items()})
        assert np.allclose(np.ravel(last), predictions[:, -1])
