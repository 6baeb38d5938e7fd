from dataclasses import replace

import pytest

from simulator.hadoop.cluster import Cluster, NodeClass
from simulator.hadoop.failures import Failure, FailureCause, Role
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.permissions import Permission
from simulator.mapreduce.calibration.workload_extraction import extract_workload
from tests.support.guards import (
    SHARED_CLUSTER,
    build_job_guard,
    build_run_guard,
    build_sized_run,
    get_searched_names,
    is_proposable,
    is_safe,
    sample_safe_settings,
)
from tests.support.real_runs import load_workload, replace_counters, stretch_run
from tuner.engines.mapreduce.safety.constraints import build_guard

MAP_OPTIONS = "mapreduce.map.java.opts"
STREAMING = {"mapred.mapper.class": "org.apache.hadoop.streaming.PipeMapper"}


def build_oversized_run(conf=None):
    return build_sized_run(4096, 3277, physical_mb=500, committed_mb=350, conf=conf)


def remove_peak_counters(run):
    """Return `run` as Hadoop 2 records it."""
    return replace_counters(
        run, MAP_PHYSICAL_MEMORY_BYTES_MAX=None, REDUCE_PHYSICAL_MEMORY_BYTES_MAX=None
    )


def get_smallest(guard, name):
    return min(settings[name] for settings in sample_safe_settings(guard))


@pytest.mark.parametrize(
    "conf", [{}, {keys.SHARED_JVM_OPTIONS: "-Xmx200m"}, {MAP_OPTIONS: "-Xmx6g"}]
)
def test_the_sort_buffer_stays_within_its_share_of_the_heap(conf):
    for settings in sample_safe_settings(build_job_guard(conf, SHARED_CLUSTER, ())):
        assert settings["sort_mb"] <= min(0.55 * settings["map_heap_mb"], 2047)


def test_sort_buffers_that_failed_real_mappers_are_refused():
    guard = build_job_guard()
    assert not is_safe(guard, sort_mb=640, map_collector="serial")
    assert not is_safe(guard, sort_mb=561, map_collector="parallel")
    assert is_safe(guard, sort_mb=640, map_memory_mb=3072, map_heap_mb=2458)


def test_buffers_do_not_grow_in_a_full_heap():
    guard = build_run_guard(build_sized_run(4096, 3277, physical_mb=3400, committed_mb=3277))
    assert not is_safe(guard, sort_mb=256)
    assert not is_safe(guard, map_collector="serial")
    assert is_safe(guard, sort_mb=64)


def test_shuffle_buffers_fit_the_heap():
    for settings in sample_safe_settings(build_job_guard(allow=())):
        assert settings["shuffle_buffer"] * (1 + settings["shuffle_segment"]) <= 0.9
        assert settings["shuffle_segment"] < settings["shuffle_merge"]
    assert not is_safe(build_job_guard(), shuffle_buffer=0.9)


def test_the_reduce_buffer_fits_three_times_the_input():
    workload = extract_workload([build_sized_run(1024, 820, physical_mb=600, committed_mb=450)])
    # A reducer gets about 65 MB. Beside the job's objects, 100 MB would fit and 200 MB would not.
    workload = workload.scale_input(65e6 * workload.settings["reduces"] / workload.map_bytes)
    assert not is_safe(build_guard([workload], SHARED_CLUSTER), reduce_buffer=1.0)
    assert is_safe(build_guard([workload.scale_input(0.5)], SHARED_CLUSTER), reduce_buffer=1.0)


def test_every_container_fits_the_real_nodes():
    small_nodes = Cluster((NodeClass(5, 1285),))
    guard = build_job_guard({"yarn.app.mapreduce.am.resource.mb": "1024"}, small_nodes)
    for settings in sample_safe_settings(guard):
        assert max(settings["map_memory_mb"], settings["reduce_memory_mb"]) <= 1285
    assert not is_safe(guard, master_memory_mb=1536)


@pytest.mark.parametrize(
    ("cluster", "conf"),
    [
        (replace(SHARED_CLUSTER, queue_share=4096 / SHARED_CLUSTER.memory_mb), {}),
        (replace(SHARED_CLUSTER, queue_maximum_unknown=True), {}),
        (SHARED_CLUSTER, {keys.JOB_NODE_LABEL: "small"}),
        (SHARED_CLUSTER, {keys.NODE_LABEL_KEYS["map"]: "small"}),
    ],
)
def test_a_container_grows_only_to_what_the_queue_and_partition_are_known_to_grant(cluster, conf):
    larger = {"map_memory_mb": 3072, "map_heap_mb": 2458}
    workload = replace(load_workload("terasort"), observed_node_mb=2048)
    assert is_safe(build_guard([workload], SHARED_CLUSTER), **larger)
    labelled = replace(workload, conf={**workload.conf, **conf})
    assert not is_safe(build_guard([labelled], cluster), **larger)


def test_a_container_shrinks_only_with_headroom_after_rounding():
    nearly_full = build_sized_run(3072, 2458, physical_mb=2058, committed_mb=1900)
    assert get_smallest(build_run_guard(nearly_full), "map_memory_mb") == 3072
    assert get_smallest(build_run_guard(build_oversized_run()), "map_memory_mb") == 1024


def test_missing_memory_counters_do_not_count_as_an_empty_heap():
    guard = build_run_guard(build_sized_run(3072, 2458, physical_mb=None, committed_mb=None))
    assert not is_safe(guard, map_memory_mb=2048, map_heap_mb=1639)
    assert not is_safe(guard, sort_mb=256)


@pytest.mark.parametrize("conf", [{}, STREAMING])
def test_nothing_shrinks_without_a_true_peak(conf):
    guard = build_run_guard(remove_peak_counters(build_oversized_run(conf)))
    for role in ("map", "reduce"):
        assert get_smallest(guard, f"{role}_memory_mb") == 4096
        assert get_smallest(guard, f"{role}_heap_mb") == 3277


def test_a_heap_does_not_grow_into_memory_that_an_unsampled_script_may_use():
    run = build_sized_run(4096, 200, physical_mb=300, committed_mb=180, conf=STREAMING)
    assert is_safe(build_run_guard(stretch_run(run, 10)), map_heap_mb=3277)
    assert not is_safe(build_run_guard(remove_peak_counters(run)), map_heap_mb=3277)


@pytest.mark.parametrize("state", ["FAILED", "KILLED"])
def test_a_role_that_was_killed_in_any_run_never_shrinks(state):
    run = build_oversized_run()
    reducer = run.get_successful_attempts("reduce")[0]
    killed = reducer._replace(
        state=state, counters={}, diagnostics="Container exited with a non-zero exit code 137"
    )
    guard = build_run_guard(run, replace(run, attempts=[killed, *run.attempts]))
    assert get_smallest(guard, "reduce_memory_mb") == 4096
    assert get_smallest(guard, "map_memory_mb") == 1024


def test_a_heap_does_not_shrink_below_an_initial_heap_that_may_be_hidden():
    guard = build_run_guard(build_oversized_run({keys.JVM_FLAGS_IN_ENVIRONMENT: "true"}))
    assert get_smallest(guard, "map_heap_mb") == 3277


def test_a_smaller_container_does_not_enable_uber_mode_without_the_permission():
    conf = {
        "mapreduce.job.ubertask.enable": "true",
        "mapreduce.job.ubertask.maxmaps": "99",
        "mapreduce.map.memory.mb": "2048",
    }
    smaller = {"map_memory_mb": 1024, "map_heap_mb": 820}
    assert is_safe(build_job_guard(conf, job="small-files"), **smaller)
    without_uber = build_job_guard(conf, allow=[Permission.SPILLS], job="small-files")
    assert not is_safe(without_uber, **smaller)


def test_running_maps_are_never_limited():
    guard = build_job_guard(cluster=Cluster((NodeClass(2, 8192, cores=2),)))
    assert "map_limit" not in get_searched_names(guard)
    assert not is_proposable(guard, map_limit=6)


def test_an_existing_limit_on_running_maps_is_kept_or_removed():
    guard = build_job_guard({"mapreduce.job.running.map.limit": "4"})
    assert {settings["map_limit"] for settings in sample_safe_settings(guard)} == {0, 4}
    assert is_proposable(guard, map_limit=4)
    assert not is_proposable(guard, map_limit=2)


def test_a_container_grows_only_as_far_as_its_memory_is_used():
    guard = build_job_guard(job="small-files")
    doubled = {"map_memory_mb": 2048, "map_heap_mb": 1639}
    tripled = {"map_memory_mb": 3072, "map_heap_mb": 2458}
    assert is_safe(guard, **tripled)
    assert not is_proposable(guard, **doubled)
    assert is_proposable(guard, **doubled, sort_mb=512)
    assert not is_proposable(guard, **tripled, sort_mb=512)
    assert not is_proposable(guard, reduce_memory_mb=2048, reduce_heap_mb=1639)


def test_a_full_heap_or_a_shuffle_that_spills_justifies_a_larger_container():
    full = build_run_guard(build_sized_run(1024, 820, physical_mb=950, committed_mb=820))
    assert is_proposable(full, map_memory_mb=2048, map_heap_mb=1639)
    workload = extract_workload([build_sized_run(1024, 820, physical_mb=500, committed_mb=350)])
    large_shuffle = build_guard([workload.scale_input(20)], SHARED_CLUSTER)
    assert is_proposable(large_shuffle, reduce_memory_mb=2048, reduce_heap_mb=1639)


@pytest.mark.parametrize("cause", [FailureCause.PHYSICAL_MEMORY, FailureCause.KILLED])
def test_a_memory_failure_excludes_that_container_and_larger_buffers(cause):
    guard = build_run_guard(build_oversized_run())
    failed = {"map_memory_mb": 2048, "map_heap_mb": 1639, "sort_mb": 256, "slowstart": 1.0}
    assert is_safe(guard, **failed)
    guard.exclusions.add(failed, Failure(Role.MAP, cause))
    remaining = sample_safe_settings(guard)
    assert min(settings["map_memory_mb"] for settings in remaining) == 3072
    assert max(settings["sort_mb"] for settings in remaining) < 256
    assert any(settings["slowstart"] == 1 for settings in remaining)


def test_a_reducer_that_ran_out_of_heap_gets_no_larger_buffer():
    guard = build_job_guard()
    guard.exclusions.add({"reduce_buffer": 0.25}, Failure(Role.REDUCE, FailureCause.HEAP))
    assert {settings["reduce_buffer"] for settings in sample_safe_settings(guard)} == {0}


def test_a_lost_node_excludes_nothing():
    guard = build_job_guard()
    guard.exclusions.add({"sort_mb": 32}, Failure(Role.MAP, FailureCause.NODE))
    assert is_safe(guard, sort_mb=32)


def test_a_killed_container_does_not_get_the_same_heap_again():
    guard = build_job_guard(
        {keys.SHARED_JVM_OPTIONS: "-Xmx200m", "mapreduce.map.memory.mb": "1024"}
    )
    failure = Failure(Role.MAP, FailureCause.PHYSICAL_MEMORY)
    guard.exclusions.add({"map_heap_mb": 820, "map_quick_jit": True}, failure)
    assert not is_safe(guard, map_heap_mb=820)
    assert is_safe(guard, map_memory_mb=2048, map_heap_mb=1639)
