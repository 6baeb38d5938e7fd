import pytest

from simulator.hadoop.permissions import PERMISSIONS, Permission
from tests.support.guards import SANDBOX, build_job_guard, get_searched_names
from tests.support.real_runs import load_workload
from tuner.engines.mapreduce.safety.combiner_safety import find_combiner_changes
from tuner.engines.mapreduce.safety.constraints import build_guard
from tuner.tuning.safety.locks import build_permission_lock

NEW_API_KEY = "mapreduce.job.combine.class"
OLD_API_KEY = "mapred.combiner.class"
ALL_BUT_SPILLS = PERMISSIONS.keys() - {Permission.SPILLS}
MAP_SIDE = {"sort_mb", "spill_percent", "combine_spills", "split_min", "split_max", "reduces"}
REDUCE_SIDE = {
    *("shuffle_buffer", "shuffle_segment", "shuffle_merge"),
    *("reduce_memory_mb", "reduce_heap_mb", "reduce_collector"),
    *("uber", "uber_bytes"),
}


def find_names_that_need_spills(conf, job="wordcount"):
    with_spills = get_searched_names(build_job_guard(conf, job=job))
    return with_spills - get_searched_names(build_job_guard(conf, allow=ALL_BUT_SPILLS, job=job))


@pytest.mark.parametrize(
    ("conf", "expected_names"),
    [
        ({NEW_API_KEY: "com.example.Average"}, MAP_SIDE),
        ({NEW_API_KEY: "org.apache.hadoop.examples.WordCount$IntSumReducer"}, MAP_SIDE),
        ({NEW_API_KEY: "org.apache.hadoop.mapreduce.lib.chain.ChainReducer"}, MAP_SIDE),
        ({OLD_API_KEY: "com.example.Average"}, MAP_SIDE | REDUCE_SIDE),
        ({OLD_API_KEY: "org.apache.hadoop.streaming.PipeCombiner"}, MAP_SIDE | REDUCE_SIDE),
        ({NEW_API_KEY: ""}, MAP_SIDE | REDUCE_SIDE),  # as release 0.4.0 stored a job
    ],
)
def test_a_jobs_own_combiner_runs_as_before_without_the_permission(conf, expected_names):
    assert find_names_that_need_spills(conf) == expected_names


@pytest.mark.parametrize(
    "conf",
    [
        {NEW_API_KEY: "org.apache.hadoop.mapreduce.lib.reduce.LongSumReducer"},
        {NEW_API_KEY: "org.apache.pig.backend.hadoop.executionengine.PigCombiner$Combine"},
        {OLD_API_KEY: "org.apache.hadoop.mapred.lib.aggregate.ValueAggregatorCombiner"},
    ],
)
def test_a_library_combiner_needs_no_permission(conf):
    assert not find_names_that_need_spills(conf)


def test_a_job_without_a_combiner_needs_no_permission():
    assert not find_names_that_need_spills({}, job="terasort")


def test_one_job_with_its_own_combiner_locks_the_whole_command():
    stages = [load_workload("terasort"), load_workload("terasort", {NEW_API_KEY: "a.Average"})]
    guard = build_guard(stages, SANDBOX)
    assert guard.locks["sort_mb"] == build_permission_lock(Permission.SPILLS)
    assert find_combiner_changes({"sort_mb": 32, "sort_factor": 64}, stages) == ["sort_mb"]
