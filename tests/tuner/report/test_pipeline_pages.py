"""A command of several applications is one page, on which each stage is compared with itself."""

from dataclasses import replace

import pytest

from tests.support.real_runs import load_first_job, replace_counters, stretch_run
from tests.support.report_pages import find_texts, render_comparison_page
from tuner.engines.mapreduce.run_details import describe_run
from tuner.report.models import OverviewRow
from tuner.report.overview_page import render_overview_page
from tuner.report.stages import match_stages
from tuner.tuning.descriptions.run_details import (
    AttemptDetails,
    AttemptState,
    Phase,
    PhaseInterval,
    TaskStage,
)


def build_run(corpus_job, name, time_factor=1):
    return stretch_run(load_first_job(corpus_job, name=name), time_factor)


def get_max_map_s(run):
    return max(attempt.duration_s for attempt in run.get_successful_attempts("map"))


def test_skew_compares_each_stage_with_itself_when_the_longest_stage_changes():
    before = [build_run("wordcount", "extract", 3), build_run("join", "join")]
    after = [build_run("wordcount", "extract", 0.3), build_run("join", "join", 0.9)]
    assert before[0].runtime_s > before[1].runtime_s and after[0].runtime_s < after[1].runtime_s
    rows = find_texts(render_comparison_page(before, after), "//*[@id='skew']//tr[td]")
    map_rows = [row for row in rows if " Map " in row]
    expected = [
        ("1. extract Map before", before[0]),
        ("1. extract Map after", after[0]),
        ("2. join Map before", before[1]),
        ("2. join Map after", after[1]),
    ]
    for row, (label, run) in zip(map_rows, expected, strict=True):
        assert row.startswith(label) and f"{get_max_map_s(run):.1f} s" in row


@pytest.mark.parametrize(
    ("before_names", "after_names", "expected_indices"),
    [
        (["a", "b"], ["b", "a"], [(0, 1), (1, 0)]),
        (["a", "b"], ["b", "c"], [(0, None), (1, 0), (None, 1)]),
        (["part 1", "part 2"], ["part 2", "part 1"], [(0, 1), (1, 0)]),
        (["load 2026-01-05", "sum"], ["sum", "load 2026-01-06"], [(0, 1), (1, 0)]),
        (["iterate", "iterate"], ["iterate"] * 3, [(0, 0), (1, 1), (None, 2)]),
        (["q(Stage-1)", "q(Stage-2)"], ["q(Stage-2)"], [(0, None), (1, 0)]),
    ],
)
def test_stages_match_by_name_and_not_by_position(before_names, after_names, expected_indices):
    before = [describe_run(build_run("grep", name)) for name in before_names]
    after = [describe_run(build_run("grep", name)) for name in after_names]
    indices = [
        (stage.before and before.index(stage.before), stage.after and after.index(stage.after))
        for stage in match_stages(before, after)
    ]
    assert indices == expected_indices


def test_stages_of_one_name_match_by_their_code():
    count, join = (describe_run(build_run(job, "etl")) for job in ("wordcount", "join"))
    assert [stage.after for stage in match_stages([count, join], [join])] == [None, join]


def test_a_skipped_stage_is_named_and_not_counted_as_a_gain():
    extract, join = build_run("wordcount", "extract"), build_run("join", "join")
    page = render_comparison_page([extract, join], [stretch_run(join, 1)])
    assert "The inputs differ" not in page
    assert find_texts(page, "//*[@id='stages']//tr[td]")[0].endswith("did not run")
    assert "1. extract." in find_texts(page, "//*[@id='breakdown']//*[@class='warning']")[0]
    values = [text for text in find_texts(page, "//*[@id='breakdown']//text") if text[0].isdigit()]
    assert values and values[::2] == values[1::2]


def test_different_input_is_pointed_out_in_any_stage():
    extract, join = build_run("wordcount", "extract"), build_run("join", "join")
    smaller_extract = replace_counters(
        replace(stretch_run(extract, 1), counters={"BYTES_READ": 2**20}), BYTES_READ=1
    )
    page = render_comparison_page([join, extract], [stretch_run(join, 1), smaller_extract])
    (warning,) = find_texts(page, "//*[@id='timeline']//*[@class='warning']")
    assert warning.startswith("The inputs differ in stage 2. extract:")


def test_timeline_and_failures_name_the_stages():
    extract, join = build_run("wordcount", "extract"), build_run("join", "join")
    failed_attempt = join.attempts[0]._replace(state="FAILED", diagnostics="Java heap space")
    retried_join = replace(join, job_id="job_2_0001", attempts=[failed_attempt, *join.attempts])
    page = render_comparison_page([extract, join], [retried_join, stretch_run(extract, 1)])
    labels = [text for text in find_texts(page, "//*[@class='wide']//text") if ". " in text]
    assert labels == ["1. extract", "2. join", "2. join", "1. extract"]
    (failure,) = find_texts(page, "//*[@id='failures']//summary")
    assert "job_2_0001 (join)" in failure


def test_overview_lists_a_pipeline_as_one_job():
    row = OverviewRow(
        id="a", name="etl", user="u", queue="q", status="new", run_count=1, stage_names=["x", "y"]
    )
    (cell,) = find_texts(render_overview_page([row]), "//td[@class='job']")
    assert cell.endswith("Stages: x, y")


def test_page_shows_another_engines_stages_and_phases():
    fetch = Phase("Fetch wait", "#123456")
    task_stages = [TaskStage("Vertex 0")]
    task_stages += [
        TaskStage(f"Vertex {index}", (f"Vertex {index - 1}",)) for index in range(1, 30)
    ]
    attempts = []
    for stage_index, task_stage in enumerate(task_stages):
        start_ms = 60_000 * stage_index
        for task_index in range(3):
            finish_ms = start_ms + 1000 * (stage_index + task_index + 1)
            intervals = [PhaseInterval(fetch, start_ms, finish_ms)]
            state = AttemptState.SUCCEEDED
            attempts.append(
                AttemptDetails(
                    task_stage.name, task_index, "h", state, start_ms, finish_ms, intervals
                )
            )
    dag = replace(
        describe_run(load_first_job("grep")),
        submit_ms=0,
        runtime_s=1800,
        task_stages=task_stages,
        phases=[fetch],
        attempts=attempts,
        memory_gb_s_by_role={"Executors": 50},
    )
    page = render_comparison_page([dag], [dag], describe=lambda details: details)
    assert find_texts(page, "//*[@id='timeline']/*[@class='legend']") == ["Fetch wait"]
    assert "fill: #123456" in page
    assert {"Executors", "Other"} <= set(find_texts(page, "//*[@id='breakdown']//text"))
    skew_rows = find_texts(page, "//*[@id='skew']//tr[td]")
    assert len(skew_rows) == 12 and skew_rows[-1].startswith("Vertex 29 after Task 2")
