"""Findings on performance: each appears with its evidence, and never without."""

from dataclasses import replace

import pytest

from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.records import MAP, REDUCE
from tests.support.advice import advise_on, get_findings
from tests.support.real_runs import load_first_job, replace_counters
from tuner.engines.mapreduce.diagnostics import find_measured_problems
from tuner.tuning.descriptions.findings import FindingKind


def find_kinds(run):
    return {finding.kind for finding in advise_on(run).findings}


def build_large_split_run(conf=None):
    """Return a run whose only map read 999.5 MB."""
    run = load_first_job("wordcount", {keys.INPUT_FILES: "1", **(conf or {})})
    attempts = [run.get_successful_attempts(MAP)[0], *run.get_successful_attempts(REDUCE)]
    return replace_counters(replace(run, maps=1, attempts=attempts), BYTES_READ=999.5)


def build_slow_node_run():
    """Return a run on three hosts, whose maps took 40 s longer on worker0."""
    run = load_first_job("small-files")
    maps = []
    for index, task in enumerate(run.get_successful_attempts(MAP)):
        delay_ms = 40_000 if index % 3 == 0 else 0
        host = f"worker{index % 3}:8041"
        maps.append(task._replace(host=host, finish_ms=task.finish_ms + delay_ms))
    return replace(run, attempts=[*maps, *run.get_successful_attempts(REDUCE)])


def remove_key(run, key):
    return replace(run, conf={name: value for name, value in run.conf.items() if name != key})


def test_a_healthy_job_has_no_findings():
    assert find_kinds(load_first_job("terasort")) == set()


def test_small_files_need_a_recorded_file_count():
    run = load_first_job("small-files")
    assert FindingKind.SMALL_FILES in find_kinds(run)
    assert FindingKind.SMALL_FILES not in find_kinds(remove_key(run, keys.INPUT_FILES))
    one_file = replace(run, conf={**run.conf, keys.INPUT_FILES: "1"})  # as under NLineInputFormat
    assert FindingKind.SMALL_FILES not in find_kinds(one_file)


def test_an_unsplittable_file_is_found():
    assert FindingKind.UNSPLITTABLE_INPUT in find_kinds(build_large_split_run())


@pytest.mark.parametrize(
    "run",
    [
        pytest.param(replace(build_large_split_run(), conf={}), id="no configuration"),
        pytest.param(remove_key(build_large_split_run(), keys.INPUT_FILES), id="no file count"),
        pytest.param(build_large_split_run({keys.INPUT_FILES: "8"}), id="combined files"),
        pytest.param(
            build_large_split_run({"mapreduce.input.fileinputformat.split.minsize": str(2**30)}),
            id="large split size",
        ),
    ],
)
def test_a_large_split_alone_does_not_prove_an_unsplittable_file(run):
    assert FindingKind.UNSPLITTABLE_INPUT not in find_kinds(run)


def test_slow_user_code_needs_the_configuration_and_cpu_counters():
    run = load_first_job("wordcount")
    maps = [
        task._replace(
            finish_ms=task.finish_ms + 900_000, input_done_ms=task.input_done_ms + 900_000
        )
        for task in run.get_successful_attempts(MAP)
    ]
    run = replace(run, attempts=maps, reduces=0, finish_ms=max(task.finish_ms for task in maps))
    assert FindingKind.SLOW_USER_CODE in find_kinds(run)
    for incomplete in (replace(run, conf={}), replace_counters(run, CPU_MILLISECONDS=None)):
        assert FindingKind.SLOW_USER_CODE not in find_kinds(incomplete)


def test_skew_is_found():
    assert FindingKind.SKEW in find_kinds(load_first_job("join"))


def test_tasks_without_counters_are_not_taken_as_empty():
    run = load_first_job("terasort")
    reducer = run.get_successful_attempts(REDUCE)[0]
    blank_reducers = [reducer._replace(task=task, counters={}) for task in (1, 2)]
    assert find_measured_problems(replace(run, attempts=[reducer, *blank_reducers])) == []


def test_a_slow_node_is_found():
    (finding,) = get_findings(advise_on(build_slow_node_run()), FindingKind.SLOW_NODE)
    assert "on worker0," in finding.text


def test_a_slow_node_needs_the_sizes_of_the_maps():
    assert not find_measured_problems(
        replace_counters(build_slow_node_run(), MAP_INPUT_RECORDS=None)
    )


def test_a_missing_submit_time_is_reported_and_is_no_queue_wait():
    run = load_first_job("terasort")
    advice = advise_on(replace(run, submit_ms=run.am_start_ms, submit_time_missing=True))
    assert "submit time" in advice.missing_data
    assert not advice.findings
