"""The choice of defaults, over real runs from the corpus."""

from dataclasses import replace

import pytest

from simulator.errors import HistoryError, NotValidError, UsageError
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings
from simulator.hadoop.mapreduce.records import COMMAND_LINE, JOB_CODE
from tests.support.cluster_defaults import (
    propose,
)
from tests.support.real_runs import load_first_job, replace_counters, stretch_run
from tuner.cluster_defaults import search
from tuner.cluster_defaults.constraints import MEMORY_PARAMETERS
from tuner.cluster_defaults.inheritance import build_site_conf, render_defaults
from tuner.cluster_defaults.job_variants import group_variants

SORT_MB_KEY = "mapreduce.task.io.sort.mb"
MAP_OPTIONS_KEY = "mapreduce.map.java.opts"
MAP_MEMORY_KEY = "mapreduce.map.memory.mb"
SHARED_OPTIONS_KEY = keys.SHARED_JVM_OPTIONS
HEARTBEAT_KEY = "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms"
REDUCE_MEMORY_KEY = "mapreduce.reduce.memory.mb"
C1_FLAG = "-XX:TieredStopAtLevel=1"
ALLOW_MEMORY = ["memory", "spills"]
ALLOW_COLLECTOR = ["collector", "spills"]
ALLOW_SLOWDOWN = ["slowdown"]


def build_overriding_run(job, overrides, source=COMMAND_LINE):
    run = stretch_run(load_first_job(job), 1, overrides)
    return replace(run, pinned={**run.pinned, **dict.fromkeys(overrides, source)})


def get_runtime_ratios(proposal):
    return [job.predicted_runtime_s / job.baseline_runtime_s for job in proposal.jobs]


def test_defaults_gain_in_total_slow_no_job_and_keep_memory():
    proposal = propose(
        *map(load_first_job, ("wordcount", "terasort", "grep", "small-files", "join"))
    )
    assert proposal.predicted_runtime_s < 0.95 * proposal.baseline_runtime_s
    assert len(get_runtime_ratios(proposal)) == 5 and max(get_runtime_ratios(proposal)) <= 1.05
    before = get_effective_settings({})
    after = get_effective_settings(proposal.settings)
    changed = {name for name in before if before[name] != after[name]}
    assert not changed & {
        *MEMORY_PARAMETERS,
        "map_collector",
        "map_limit",
        "split_min",
        "split_max",
        "uber",
    }
    assert MAP_OPTIONS_KEY not in proposal.settings


def test_one_job_is_not_slowed_for_the_gain_of_many():
    short = [stretch_run(load_first_job("small-files"), 1) for _ in range(30)]
    assert C1_FLAG in propose(*short, allow=ALLOW_SLOWDOWN).settings[SHARED_OPTIONS_KEY]
    long = stretch_run(load_first_job("wordcount"), 3)
    with pytest.raises(NotValidError, match=f"{long.job_id}.*longer"):
        propose(*short, long, allow=ALLOW_SLOWDOWN, requested={SHARED_OPTIONS_KEY: C1_FLAG})
    assert max(get_runtime_ratios(propose(*short, long, allow=ALLOW_SLOWDOWN))) <= 1.05


def test_a_job_outside_the_sample_can_reject_the_result(monkeypatch):
    monkeypatch.setattr(search, "SAMPLE_SIZE", 1)
    short = [stretch_run(load_first_job("small-files"), 1) for _ in range(30)]
    long = stretch_run(load_first_job("wordcount"), 3)
    proposal = propose(*short, long, allow=ALLOW_SLOWDOWN)
    assert proposal.settings and C1_FLAG not in proposal.settings.get(SHARED_OPTIONS_KEY, "")
    assert max(get_runtime_ratios(proposal)) <= 1.05


def test_applying_twice_changes_nothing_more():
    run = load_first_job("wordcount")
    settings = propose(run, allow=ALLOW_SLOWDOWN).settings
    assert settings and not propose(run, site=settings, allow=ALLOW_SLOWDOWN).settings


def test_a_job_that_sets_a_key_itself_is_not_reached():
    overrides = build_overriding_run("wordcount", {HEARTBEAT_KEY: "1000"})
    proposal = propose(load_first_job("wordcount"), overrides, requested={HEARTBEAT_KEY: "100"})
    reached, unaffected = get_runtime_ratios(proposal)
    assert reached < 1 == unaffected and proposal.jobs[1].sets_itself == [HEARTBEAT_KEY]


def test_a_larger_buffer_must_fit_the_heap_of_a_job_that_sets_its_own():
    options = {"allow": ALLOW_MEMORY, "requested": {SORT_MB_KEY: "200"}}
    low_memory_run = replace_counters(
        load_first_job("terasort"), COMMITTED_HEAP_BYTES=150, PHYSICAL_MEMORY_BYTES=300
    )
    assert propose(low_memory_run, **options).settings
    with pytest.raises(NotValidError, match=r"could fail.*sort buffer"):
        propose(
            low_memory_run,
            build_overriding_run("terasort", {SHARED_OPTIONS_KEY: "-Xmx200m"}),
            **options,
        )


def test_a_default_container_must_hold_a_job_whose_container_followed_its_heap():
    large = build_overriding_run("terasort", {MAP_OPTIONS_KEY: "-Xmx3g"})
    large = replace_counters(large, COMMITTED_HEAP_BYTES=2500, PHYSICAL_MEMORY_BYTES=2800)
    with pytest.raises(NotValidError, match="room in the map container"):
        propose(large, allow=ALLOW_MEMORY, requested={MAP_MEMORY_KEY: "2048"})


def test_a_default_heap_must_fit_a_job_that_sets_only_its_container():
    site = {MAP_MEMORY_KEY: "1024", MAP_OPTIONS_KEY: "-Xmx820m"}
    small = build_overriding_run("terasort", {MAP_MEMORY_KEY: "1024"})
    with pytest.raises(NotValidError, match="room in the map container"):
        propose(
            small,
            site=site,
            allow=ALLOW_MEMORY,
            requested={MAP_MEMORY_KEY: "2048", MAP_OPTIONS_KEY: "-Xmx1639m"},
        )


def test_the_cost_objective_shrinks_containers_only_if_allowed():
    site = {REDUCE_MEMORY_KEY: "4096"}
    run = load_first_job("terasort", site)
    assert REDUCE_MEMORY_KEY not in propose(run, site=site, objective="cost").settings
    proposal = propose(run, site=site, objective="cost", allow=ALLOW_MEMORY)
    assert (
        int(proposal.settings[REDUCE_MEMORY_KEY]) < 4096
        and max(get_runtime_ratios(proposal)) <= 1.05
    )
    assert "yarn.app.mapreduce.am.resource.mb" not in proposal.settings


def test_no_second_collector_reaches_any_jvm():
    options = {"allow": ALLOW_COLLECTOR, "requested": {SHARED_OPTIONS_KEY: "-XX:+UseSerialGC"}}
    admin = {keys.ADMIN_JVM_OPTIONS["map"]: "-XX:+UseG1GC"}
    with pytest.raises(UsageError, match="two collectors"):
        propose(load_first_job("grep"), site=admin, **options)
    for run in (
        build_overriding_run("grep", admin),
        build_overriding_run("grep", {MAP_OPTIONS_KEY: f"${{{SHARED_OPTIONS_KEY}}} -XX:+UseG1GC"}),
        build_overriding_run("grep", {SHARED_OPTIONS_KEY: "-XX:+UseG1GC"}, JOB_CODE),
    ):
        with pytest.raises(NotValidError, match="collector"):
            propose(run, **options)


def test_a_flag_joins_the_options_in_force_and_hides_no_jobs_own():
    flag = {"map_quick_jit": True}
    hadoop_3 = {keys.HEAP_RATIO: "0.8"}
    assert render_defaults(flag, build_site_conf({}, hadoop_3)) == {SHARED_OPTIONS_KEY: C1_FLAG}
    assert render_defaults(flag, build_site_conf({}, {})) == {
        SHARED_OPTIONS_KEY: f"-Xmx200m {C1_FLAG}"
    }
    site = build_site_conf({MAP_OPTIONS_KEY: "-Dv=${hdp.version} -Xmx1g"}, {})
    assert render_defaults(flag, site) == {
        MAP_OPTIONS_KEY: f"-Dv=${{hdp.version}} -Xmx1g {C1_FLAG}"
    }


@pytest.mark.parametrize(
    ("requested", "options", "cause"),
    [
        ({SORT_MB_KEY: "200"}, {}, "--allow memory"),
        ({MAP_OPTIONS_KEY: C1_FLAG}, {}, "--allow memory"),
        ({MAP_MEMORY_KEY: "1024"}, {}, "--allow memory"),
        (
            {SHARED_OPTIONS_KEY: f"-Xmx200m {C1_FLAG}"},
            {"site": {SHARED_OPTIONS_KEY: "-Xmx200m"}},
            "--allow memory",
        ),
        ({SHARED_OPTIONS_KEY: "-XX:+UseSerialGC"}, {}, "--allow collector"),
        ({"mapreduce.job.reduces": "4"}, {}, "--allow reducers"),
        ({"mapreduce.job.reduces": "0"}, {"allow": ["reducers"]}, "different results"),
        ({HEARTBEAT_KEY: "100"}, {"hosts": 5}, "--allow heartbeat"),
        ({HEARTBEAT_KEY: "100"}, {"site": {"yarn.resourcemanager.hostname.rm1": "rm"}}, "--allow"),
        ({HEARTBEAT_KEY: "100"}, {"finals": [HEARTBEAT_KEY]}, "final"),
        ({"mapreduce.job.running.map.limit": "2"}, {}, "throttle"),
        (
            {SHARED_OPTIONS_KEY: C1_FLAG},
            {"site": {SHARED_OPTIONS_KEY: "-Dpassword=hunter2"}},
            "holds a secret",
        ),
    ],
)
def test_a_setting_is_rejected_with_its_reason(requested, options, cause):
    with pytest.raises(UsageError, match=cause):
        propose(load_first_job("grep"), requested=requested, **options)


def build_map_only_run(conf, source=None):
    """Return a map-only run with `conf`. `source` is what set its reducer count, if not a site."""
    reducers_key = "mapreduce.job.reduces"
    run = load_first_job("grep", {**conf, reducers_key: "0"}, reduces=0)
    return replace(
        run,
        attempts=[attempt for attempt in run.attempts if attempt.kind == "map"],
        pinned={reducers_key: source} if source else {},
    )


@pytest.mark.parametrize("source", [None, JOB_CODE])
@pytest.mark.parametrize("conf", [{}, {REDUCE_MEMORY_KEY: "4096", SORT_MB_KEY: "20"}])
@pytest.mark.parametrize(
    "requested", [{REDUCE_MEMORY_KEY: "512"}, {REDUCE_MEMORY_KEY: "2048"}, {SORT_MB_KEY: "500"}]
)
def test_a_map_only_job_is_not_affected_by_sort_or_reducer_defaults(source, conf, requested):
    proposal = propose(build_map_only_run(conf, source), allow=ALLOW_MEMORY, requested=requested)
    assert proposal.settings == requested and get_runtime_ratios(proposal) == [1]
    assert (
        proposal.baseline_runtime_s == propose(build_map_only_run({}, JOB_CODE)).baseline_runtime_s
    )


def test_a_map_only_jobs_old_reducer_size_does_not_lock_its_maps():
    site = {MAP_MEMORY_KEY: "4096"}
    run = build_map_only_run({**site, REDUCE_MEMORY_KEY: "4096"})
    assert propose(run, site=site, allow=ALLOW_MEMORY, requested={MAP_MEMORY_KEY: "3072"}).settings


def test_an_unmodelled_map_only_job_does_not_reject_reducer_defaults():
    site = {REDUCE_MEMORY_KEY: "4096"}
    unknown = replace(build_map_only_run({}), conf={})
    runs = (load_first_job("terasort", site), unknown)
    assert propose(
        *runs, site=site, allow=ALLOW_MEMORY, requested={REDUCE_MEMORY_KEY: "3072"}
    ).settings


def test_no_default_shrinks_a_job_without_a_true_peak():
    site = {MAP_MEMORY_KEY: "4096"}
    run = replace_counters(load_first_job("grep", site), MAP_PHYSICAL_MEMORY_BYTES_MAX=None)
    with pytest.raises(NotValidError, match="no true memory peak for its map tasks"):
        propose(run, site=site, allow=ALLOW_MEMORY, requested={MAP_MEMORY_KEY: "3072"})


def test_a_database_job_gains_no_concurrency():
    run = load_first_job(
        "terasort", {"mapreduce.job.outputformat.class": "org.apache.sqoop.Export"}
    )
    with pytest.raises(NotValidError, match="loads a database"):
        propose(
            run,
            allow=ALLOW_SLOWDOWN,
            requested={"mapreduce.job.reduce.slowstart.completedmaps": "0.01"},
        )


def test_a_large_run_counts_however_many_small_ones_followed():
    large = replace_counters(
        stretch_run(load_first_job("grep"), 1), BYTES_READ=50_000, HDFS_BYTES_READ=50_000
    )
    small = [replace(stretch_run(load_first_job("grep"), 1), submit_ms=2**41) for _ in range(9)]
    assert sorted(variant.runs.count for variant in group_variants([large, *small])) == [1, 9]


def test_an_old_runs_peak_counts_however_many_low_memory_ones_followed():
    site = {REDUCE_MEMORY_KEY: "4096"}
    options = {"site": site, "allow": ALLOW_MEMORY, "requested": {REDUCE_MEMORY_KEY: "2048"}}
    run = load_first_job("terasort", site)
    low_memory_runs = [replace(run, job_id=f"job_2_{number}") for number in range(5)]
    assert propose(*low_memory_runs, **options).settings
    with pytest.raises(NotValidError, match="could fail"):
        propose(*low_memory_runs, replace_counters(run, PHYSICAL_MEMORY_BYTES=3500), **options)


def test_a_job_that_cannot_be_simulated_is_not_broken_either():
    site = {REDUCE_MEMORY_KEY: "4096"}
    run = load_first_job("terasort", site)
    options = {"site": site, "allow": ALLOW_MEMORY}
    killed = replace(load_first_job("join"), state="KILLED")
    assert REDUCE_MEMORY_KEY in propose(run, killed, objective="cost", **options).settings
    unknown = replace(load_first_job("join"), conf={})
    assert REDUCE_MEMORY_KEY not in propose(run, unknown, objective="cost", **options).settings

    small_container_run = replace(
        build_overriding_run("join", {REDUCE_MEMORY_KEY: "1024"}), state="KILLED"
    )
    with pytest.raises(
        NotValidError, match=f"{small_container_run.job_id}.*larger than its container"
    ):
        propose(
            run,
            small_container_run,
            requested={"mapreduce.reduce.java.opts": "-Xmx3277m"},
            **options,
        )
    admin = {keys.ADMIN_JVM_OPTIONS["map"]: "-XX:+UseG1GC"}
    overrides = replace(build_overriding_run("join", admin), state="KILLED")
    with pytest.raises(NotValidError, match="two collectors"):
        propose(
            load_first_job("grep"),
            overrides,
            allow=ALLOW_COLLECTOR,
            requested={SHARED_OPTIONS_KEY: "-XX:+UseSerialGC"},
        )


def test_jobs_that_cannot_be_simulated_are_named():
    failed = replace(load_first_job("join"), state="FAILED")
    proposal = propose(failed, replace(load_first_job("terasort"), conf={}), load_first_job("grep"))
    assert [job.why for job in proposal.unchecked] == [
        "it has no run that succeeded",
        "its configuration is missing",
    ]
    with pytest.raises(HistoryError, match="no job can be simulated"):
        propose(failed)
