from dataclasses import replace

import pytest

from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import render_settings
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.mapreduce.records import FINAL, JOB_CODE
from simulator.hadoop.permissions import PERMISSIONS, Permission
from simulator.mapreduce.settings_batch import build_batch
from tests.support.guards import (
    SANDBOX,
    SHARED_CLUSTER,
    build_job_guard,
    get_searched_names,
    sample_safe_settings,
)
from tests.support.real_runs import load_workload
from tuner.engines.mapreduce.safety.constraints import build_guard
from tuner.tuning.safety.locks import Lock, LockReason

MAP_OPTIONS = "mapreduce.map.java.opts"
NATIVE_COLLECTOR = "org.apache.hadoop.mapred.nativetask.NativeMapOutputCollectorDelegator"


def get_searched_permissions(job, allow):
    guard = build_job_guard(cluster=SHARED_CLUSTER, allow=allow, job=job)
    return {PARAMETERS[name].permission for name in get_searched_names(guard)} - {Permission.NONE}


def test_settings_that_can_change_a_result_or_load_the_cluster_need_a_permission():
    jobs = ("terasort", "small-files")
    assert not any(get_searched_permissions(job, ()) for job in jobs)
    searched = set().union(*(get_searched_permissions(job, PERMISSIONS) for job in jobs))
    assert searched == PERMISSIONS.keys() - {Permission.SPILLS}  # which depends on the job


def test_speculation_is_never_enabled_and_reducers_never_reach_zero():
    for settings in sample_safe_settings(build_job_guard({"mapreduce.map.speculative": "false"})):
        assert not settings["map_speculative"]
        assert settings["reduces"] > 0


@pytest.mark.parametrize(
    "conf",
    [
        {MAP_OPTIONS: "-XX:+UseConcMarkSweepGC"},
        {MAP_OPTIONS: "-XX:+AggressiveHeap"},
        {MAP_OPTIONS: "-Xincgc"},
        {MAP_OPTIONS: "-XX:-UseParallelGC"},
        {"mapreduce.admin.map.child.java.opts": "-XX:+UseG1GC"},
        {"mapreduce.admin.map.child.java.opts": "-XX:+AggressiveHeap"},
        {keys.SHARED_JVM_OPTIONS: "$SITE_FLAGS"},
        {keys.JVM_FLAGS_IN_ENVIRONMENT: "true"},
    ],
)
def test_no_collector_is_added_where_one_may_be_selected(conf):
    assert "map_collector" in get_searched_names(build_job_guard())
    assert "map_collector" not in get_searched_names(build_job_guard(conf))


def test_a_masked_secret_never_reaches_a_job():
    conf = keys.filter_allowed_keys({MAP_OPTIONS: "-Ddb.password=hunter2"})
    job_conf = load_workload("terasort", conf).conf
    for settings in sample_safe_settings(build_job_guard(conf)):
        assert MAP_OPTIONS not in render_settings(settings, job_conf)


@pytest.mark.parametrize(
    ("version", "conf", "expected_codecs"),
    [
        ((2, 10, 2), {}, {"zlib"}),
        ((3, 4, 2), {}, {"zlib", "snappy"}),
        ((3, 4, 2), {keys.MAP_OUTPUT_COLLECTOR: NATIVE_COLLECTOR}, set()),
        ((3, 4, 2), {keys.MAP_OUTPUT_COLLECTOR: f"{NATIVE_COLLECTOR},com.example.Sorter"}, set()),
    ],
)
def test_only_codecs_that_the_maps_can_load_are_proposed(version, conf, expected_codecs):
    guard = build_job_guard(conf, replace(SANDBOX, hadoop_version=version))
    codecs = {settings["codec"] for settings in sample_safe_settings(guard) if settings["compress"]}
    assert codecs == expected_codecs


def test_the_native_collector_fails_with_zlib_and_keeps_its_buffer():
    guard = build_job_guard({keys.MAP_OUTPUT_COLLECTOR: NATIVE_COLLECTOR})
    assert guard.estimate_failure_risk(build_batch([{"compress": True, "codec": "zlib"}])) == 1
    assert guard.locks["sort_mb"].reason == LockReason.UNSUPPORTED


def test_overridden_keys_leave_the_search_with_their_reason():
    pinned = {"mapreduce.job.reduces": JOB_CODE, "mapreduce.task.io.sort.mb": FINAL}
    guard = build_job_guard(pinned=pinned)
    assert not {"reduces", "sort_mb"} & get_searched_names(guard)
    assert guard.locks["reduces"] == Lock(LockReason.SET_BY_JOB, "set by job code")
    assert guard.locks["sort_mb"].reason == LockReason.FINAL


def test_a_job_that_loads_a_database_gains_no_concurrency():
    conf = {
        "mapreduce.job.outputformat.class": "org.apache.hadoop.hbase.mapreduce.TableOutputFormat",
        "mapreduce.map.memory.mb": "4096",
        "mapreduce.job.running.map.limit": "2",
    }
    guard = build_job_guard(conf, SHARED_CLUSTER)
    assert not {"split_max", "reduces", "map_limit"} & get_searched_names(guard)
    assert min(settings["map_memory_mb"] for settings in sample_safe_settings(guard)) == 4096


def test_jvm_options_that_differ_between_jobs_are_not_overwritten():
    stages = [load_workload("grep"), load_workload("grep", {keys.SHARED_JVM_OPTIONS: "-Xss16m"})]
    guard = build_guard(stages, SANDBOX, PERMISSIONS)
    assert not {"map_collector", "reduce_heap_mb"} & get_searched_names(guard)
    assert guard.locks["map_collector"].reason == LockReason.DIFFERS_BETWEEN_STAGES


@pytest.mark.parametrize(
    ("conf", "pinned"),
    [
        ({keys.SHARED_JVM_OPTIONS: "-Xmx200m"}, {keys.SHARED_JVM_OPTIONS: FINAL}),
        (keys.filter_allowed_keys({MAP_OPTIONS: "*********(redacted)"}), {}),
        ({"mapreduce.map.resource.memory-mb": "2Gi"}, {}),
    ],
)
def test_a_heap_is_locked_if_it_is_masked_or_another_key_decides_it(conf, pinned):
    assert "map_heap_mb" not in get_searched_names(build_job_guard(conf, pinned=pinned))
