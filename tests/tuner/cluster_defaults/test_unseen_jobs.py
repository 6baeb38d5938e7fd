"""A default also reaches jobs outside the history, and may harm one only with a permission."""

from dataclasses import replace

import pytest

from benchmarks.defaults_slowdown import compute_runtime_ratios, draw_jobs
from simulator.errors import NotValidError, UsageError
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings
from simulator.hadoop.mapreduce.parameters import CODECS, PARAMETERS
from simulator.hadoop.permissions import SINGLE_HOST_PERMISSIONS
from simulator.modelling.residual_gp import ASSUMED_NOISE
from tests.support.cluster_defaults import propose
from tests.support.real_runs import load_first_job
from tuner.cluster_defaults.constraints import get_rejection_reason
from tuner.cluster_defaults.inheritance import DEFAULT_KEYS, diff_settings, render_defaults
from tuner.cluster_defaults.permissions import RISKS

HADOOP_3 = {keys.HEAP_RATIO: "0.8"}
C1_FLAG = "-XX:TieredStopAtLevel=1"
AM_OPTIONS_KEY = "yarn.app.mapreduce.am.command-opts"
CODEC_KEY = PARAMETERS["codec"].key


def list_values(parameter):
    """Return values on both sides of the default of `parameter`."""
    if parameter.choices:
        return [choice for choice in parameter.choices if choice != "other"]
    if isinstance(parameter.default, bool):
        return [False, True]
    if isinstance(parameter.default, float):
        return [0.01, 0.3, 0.6, 0.9, 1.0]
    values = [round(max(parameter.default, 1) * factor) for factor in (0.1, 0.5, 2, 4, 10, 50)]
    return [value for value in values if parameter.min_value <= value <= parameter.max_value]


@pytest.mark.parametrize("single_host", [False, True])
def test_no_change_that_needs_no_permission_slows_a_synthetic_job(single_host):
    permissions = SINGLE_HOST_PERMISSIONS if single_host else ()
    current_settings = get_effective_settings(HADOOP_3)
    permitted_changes = [
        {name: value}
        for name, parameter in PARAMETERS.items()
        if parameter.key in DEFAULT_KEYS
        for value in list_values(parameter)
        if value != current_settings[name]
        and not get_rejection_reason(
            render_defaults({name: value}, HADOOP_3), HADOOP_3, (), permissions
        )
    ]
    expected_names = {"sort_factor"}
    if single_host:
        expected_names |= {"heartbeat_ms", "map_speculative", "reduce_speculative"}
    assert {name for changes in permitted_changes for name in changes} == expected_names
    jobs = [job for job in draw_jobs(120) if (job.cluster.node_count == 1) == single_host]
    assert compute_runtime_ratios(jobs, permitted_changes).max() <= 1 + ASSUMED_NOISE


@pytest.mark.parametrize("hosts", [1, 5])
@pytest.mark.parametrize("name", ["small-files", "terasort", "wordcount"])
def test_the_search_changes_only_harmless_parameters(name, hosts):
    settings = propose(load_first_job(name), hosts=hosts).settings
    changes = diff_settings(get_effective_settings({}), get_effective_settings(settings))
    assert changes.keys() <= {
        "sort_factor",
        "heartbeat_ms",
        "map_speculative",
        "reduce_speculative",
    }


def test_short_jobs_get_c1_only_with_the_permission():
    settings = propose(load_first_job("small-files"), allow=["slowdown"]).settings
    assert C1_FLAG in settings[keys.SHARED_JVM_OPTIONS]


@pytest.mark.parametrize(
    ("site", "defaults", "expected_permissions"),
    [
        ({}, {keys.SHARED_JVM_OPTIONS: C1_FLAG}, {"slowdown"}),
        ({keys.SHARED_JVM_OPTIONS: C1_FLAG}, {keys.SHARED_JVM_OPTIONS: ""}, {"slowdown"}),
        ({}, {keys.SHARED_JVM_OPTIONS: "-Xint"}, {"slowdown"}),
        ({}, {keys.SHARED_JVM_OPTIONS: "-XX:-Inline"}, {"slowdown"}),
        ({}, {AM_OPTIONS_KEY: f"-Xmx1024m {C1_FLAG}"}, {"slowdown"}),
        ({}, {"mapreduce.map.output.compress": "true"}, {"slowdown"}),
        ({CODEC_KEY: "com.example.A"}, {CODEC_KEY: "com.example.B"}, {"slowdown"}),
        ({}, {"mapreduce.job.reduce.slowstart.completedmaps": "0.8"}, {"slowdown"}),
        ({}, {"mapreduce.reduce.shuffle.parallelcopies": "20"}, {"slowdown"}),
        ({}, {"mapreduce.map.cpu.vcores": "2"}, {"slowdown"}),
        ({}, {PARAMETERS["heartbeat_ms"].key: "5000"}, {"heartbeat", "slowdown"}),
        ({}, {"mapreduce.task.io.sort.factor": "5"}, {"slowdown"}),
        ({}, {"mapreduce.task.io.sort.factor": "100"}, set()),
        ({}, {"mapreduce.task.io.sort.factor": "200"}, {"memory"}),
        ({"io.file.buffer.size": "1048576"}, {"mapreduce.task.io.sort.factor": "64"}, {"memory"}),
        ({}, {"mapreduce.map.memory.mb": "2048"}, {"memory"}),
        ({}, {"mapreduce.map.sort.spill.percent": "0.6"}, {"slowdown", "spills"}),
        ({}, {"mapreduce.map.combine.minspills": "2"}, {"slowdown", "spills"}),
        ({}, {"mapreduce.task.io.sort.mb": "200"}, {"memory", "spills"}),
        ({}, {"mapreduce.reduce.memory.mb": "2048"}, {"memory", "spills"}),
        ({}, {"mapreduce.job.reduces": "4"}, {"reducers", "spills"}),
        ({}, {keys.SHARED_JVM_OPTIONS: "-XX:+UseSerialGC"}, {"collector", "spills"}),
    ],
)
def test_each_missing_permission_is_named(site, defaults, expected_permissions):
    reason = get_rejection_reason(defaults, HADOOP_3 | site, (), ()) or ""
    assert {name for name in RISKS if f"--allow {name}," in reason} == expected_permissions
    assert get_rejection_reason(defaults, HADOOP_3 | site, (), expected_permissions) is None


def test_spills_is_needed_although_no_observed_job_has_a_combiner():
    requested = {"mapreduce.map.sort.spill.percent": "0.9"}
    with pytest.raises(UsageError, match="--allow spills"):
        propose(load_first_job("terasort"), allow=["slowdown"], requested=requested)


@pytest.mark.parametrize(
    ("requested", "reason"),
    [
        ({"mapreduce.task.io.sort.mb": "1000"}, "sort buffer"),
        ({"mapreduce.reduce.memory.mb": "999999"}, "YARN can give"),
        ({CODEC_KEY: CODECS["lzo"]}, "codec"),
    ],
)
def test_a_default_that_every_observed_job_overrides_must_still_work(requested, reason):
    run = replace(load_first_job("terasort"), pinned=dict.fromkeys(requested, "job code"))
    with pytest.raises(NotValidError, match=f"a job that sets nothing.*{reason}"):
        propose(run, allow=RISKS, requested=requested)


def test_no_container_grows_only_to_run_fewer_tasks_at_once():
    settings = propose(load_first_job("small-files"), allow=["memory", "spills"]).settings
    assert "mapreduce.map.memory.mb" not in settings
