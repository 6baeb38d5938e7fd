from dataclasses import replace

import pytest

from simulator.hadoop.cluster import Scheduler
from simulator.hadoop.failures import Failure, FailureCause, Role, extract_failures
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import render_settings
from simulator.mapreduce.calibration.workload_extraction import extract_workload
from tests.support.guards import SANDBOX, build_job_guard, build_run_guard, is_safe
from tests.support.real_runs import load_first_job, load_workload, replace_counters
from tuner.engines.mapreduce.safety.am_sizing import build_am_sizes

AM_MEMORY = "yarn.app.mapreduce.am.resource.mb"
AM_OPTIONS = "yarn.app.mapreduce.am.command-opts"
OUTPUT_FORMAT = "mapreduce.job.outputformat.class"
MANIFEST_FACTORY = (
    "org.apache.hadoop.mapreduce.lib.output.committer.manifest.ManifestCommitterFactory"
)
SMALL_AM = {"master_memory_mb": 1024, "master_heap_mb": 640}


def test_a_small_job_that_commits_by_renaming_may_get_a_small_am():
    workload = load_workload("wordcount")
    assert build_am_sizes([workload], SANDBOX) == [SMALL_AM]
    assert is_safe(build_job_guard(job="wordcount"), **SMALL_AM)
    assert render_settings(SMALL_AM, workload.conf) == {AM_MEMORY: "1024", AM_OPTIONS: "-Xmx640m"}


@pytest.mark.parametrize(
    "failure",
    [
        Failure(Role.AM, FailureCause.PHYSICAL_MEMORY),
        Failure(Role.MAP, FailureCause.TIMEOUT),  # as an ApplicationMaster short of heap causes
    ],
)
def test_a_small_am_is_not_tried_again_after_a_failure(failure):
    guard = build_job_guard(job="wordcount")
    guard.exclusions.add(SMALL_AM, failure)
    assert not is_safe(guard, **SMALL_AM)


def test_an_am_that_restarted_in_any_run_never_shrinks():
    run = load_first_job("wordcount")
    restarted = replace(run, am_attempt_count=2)
    assert not build_am_sizes([extract_workload([run, restarted])], SANDBOX)
    assert not is_safe(build_run_guard(run, restarted), **SMALL_AM)

    # The run that restarted need not be among those that the model is fitted to.
    guard = build_run_guard(run)
    for failure in extract_failures([restarted]):
        guard.exclusions.add({}, failure)
    assert not is_safe(guard, **SMALL_AM)


@pytest.mark.parametrize(
    "conf",
    [
        {AM_MEMORY: "4096"},
        {"yarn.app.mapreduce.am.resource.memory-mb": "8192"},
        {keys.JVM_FLAGS_IN_ENVIRONMENT: "true"},
        {AM_OPTIONS: "-Xmx1200m"},
        {AM_OPTIONS: "-Xmx1024m -Xms1024m"},
        {AM_OPTIONS: "-Xmx1024m -Xmn700m"},
        {"mapreduce.job.ubertask.enable": "true"},
        {OUTPUT_FORMAT: "org.apache.parquet.avro.AvroParquetOutputFormat"},
        {OUTPUT_FORMAT: "org.apache.hadoop.examples.terasort.TeraOutputFormat"},
        {OUTPUT_FORMAT: "org.apache.hadoop.mapreduce.lib.output.LazyOutputFormat"},
        {"mapred.output.committer.class": "com.example.IndexingCommitter"},
        {"mapreduce.outputcommitter.factory.class": MANIFEST_FACTORY},
        {"mapreduce.outputcommitter.factory.scheme.hdfs": MANIFEST_FACTORY},
    ],
)
def test_one_job_that_may_need_its_am_keeps_it_for_the_whole_command(conf):
    stages = [load_workload("wordcount"), load_workload("wordcount", conf)]
    assert not build_am_sizes(stages, SANDBOX)


@pytest.mark.parametrize("counter", ["S3A_WRITE_OPS", "ABFS_BYTES_WRITTEN", "GS_BYTES_WRITTEN"])
def test_the_am_of_a_job_on_an_object_store_keeps_its_size(counter):
    run = load_first_job("wordcount")
    run = replace(run, counters={**run.counters, counter: 1})
    assert not build_am_sizes([extract_workload([run])], SANDBOX)


def test_the_am_keeps_its_size_for_many_tasks_and_where_the_scheduler_rounds_it_up():
    workload = load_workload("wordcount")
    assert not build_am_sizes([workload.scale_input(400)], SANDBOX)
    assert not build_am_sizes([workload], replace(SANDBOX, scheduler=Scheduler(2048, 8192, 2048)))


@pytest.mark.parametrize(
    ("container_mb", "heap_mb", "virtual_mb", "expected_to_shrink"),
    [
        (1024, 820, 2000, True),
        (1024, 820, 3500, True),  # so the nodes allow more than the client's file says
        (2048, 1639, 4200, False),
        (1024, 820, None, False),
    ],
)
def test_a_small_am_must_pass_the_virtual_memory_check(
    container_mb, heap_mb, virtual_mb, expected_to_shrink
):
    conf = {
        "yarn.nodemanager.vmem-check-enabled": "true",
        "mapreduce.map.memory.mb": str(container_mb),
        "mapreduce.map.java.opts": f"-Xmx{heap_mb}m",
    }
    run = replace_counters(
        load_first_job("wordcount", conf),
        VIRTUAL_MEMORY_BYTES=virtual_mb,
        MAP_VIRTUAL_MEMORY_BYTES_MAX=virtual_mb,
    )
    assert bool(build_am_sizes([extract_workload([run])], SANDBOX)) == expected_to_shrink
