"""The numbers behind the charts."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from simulator.mapreduce.calibration.cluster_inference import compute_memory_gb_s
from tests.support.large_runs import build_large_run
from tests.support.real_runs import load_baseline, load_first_job
from tuner.engines.mapreduce.run_details import describe_run
from tuner.report import breakdown
from tuner.report.timeline import MeasuredPanel, draw_timeline
from tuner.report.units import format_change, format_duration, format_memory


def build_panel(*runs):
    return MeasuredPanel("", [describe_run(run) for run in runs])


def stack_bars(panel):
    return np.vstack(list(panel.bars.values()))


@pytest.mark.parametrize("name", ["wordcount", "grep", "join"])
def test_breakdowns_add_up_to_the_totals(name):
    trial = load_baseline(name)
    applications = [describe_run(run) for run in trial.jobs]
    task_s = sum(attempt.duration_s for run in trial.jobs for attempt in run.attempts)
    runtime_parts_s = breakdown.divide_measured_runtime(applications)
    assert sum(runtime_parts_s.values()) == pytest.approx(trial.runtime_s)
    assert all(seconds > 0 for seconds in runtime_parts_s.values())
    assert sum(breakdown.sum_task_s_by_phase(applications).values()) == pytest.approx(task_s)
    memory_parts_gb_s = breakdown.sum_memory_by_role(applications)
    assert list(memory_parts_gb_s) == ["ApplicationMaster", "Map tasks", "Reduce tasks"]
    assert sum(memory_parts_gb_s.values()) == pytest.approx(
        sum(map(compute_memory_gb_s, trial.jobs))
    )


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [("Wait and shuffle", 10, 14), ("Merge", 14, 15), ("Reduce", 15, 20)]),
        ({"input_done_ms": None, "merge_done_ms": None}, [("Reduce", 10, 20)]),
        ({"kind": "map"}, [("Map", 10, 14), ("Sort and spill", 14, 20)]),
        ({"state": "FAILED"}, [("Failed attempts", 10, 20)]),
        ({"state": "KILLED", "finish_ms": 5}, []),
    ],
)
def test_attempt_is_split_at_the_marks_that_it_has(changes, expected):
    run = load_first_job("wordcount")
    (attempt,) = run.get_successful_attempts("reduce")
    attempt = attempt._replace(start_ms=10, input_done_ms=14, merge_done_ms=15, finish_ms=20)
    (details,) = describe_run(replace(run, attempts=[attempt._replace(**changes)])).attempts
    intervals = breakdown.get_intervals(details)
    assert [(phase.name, start_ms, end_ms) for phase, start_ms, end_ms in intervals] == expected


def test_node_has_as_many_lanes_as_concurrent_tasks():
    panel = build_panel(build_large_run(200, 20, node_count=11, slots_per_node=3))
    assert panel.row_labels == [f"worker{number}" for number in range(11)]
    assert {round(bottom - top) for top, bottom in panel.lane_ranges.values()} == {3}
    bars = sorted(map(tuple, stack_bars(panel)))
    for (lane, _, end_s), (next_lane, next_start_s, _) in pairwise(bars):
        assert lane != next_lane or end_s <= next_start_s


def test_idle_time_between_stages_is_not_drawn():
    search, sort = load_baseline("grep").jobs
    delay_ms = 10**6
    attempts = [
        attempt._replace(
            start_ms=attempt.start_ms + delay_ms, finish_ms=attempt.finish_ms + delay_ms
        )
        for attempt in sort.attempts
    ]
    sort = replace(
        sort,
        attempts=attempts,
        submit_ms=sort.submit_ms + delay_ms,
        finish_ms=sort.finish_ms + delay_ms,
    )
    last_end_s = stack_bars(build_panel(search, sort))[:, 2].max()
    assert search.runtime_s < last_end_s <= search.runtime_s + sort.runtime_s


def test_one_straggler_is_visible_among_thousands():
    run = build_large_run(4000, 0, node_count=500, failure_rate=0)
    straggler = run.attempts[0]._replace(finish_ms=run.finish_ms + 300_000)
    run = replace(run, attempts=[straggler, *run.attempts[1:]], finish_ms=straggler.finish_ms)
    (image,) = draw_timeline([build_panel(run)], 1000).axes[0].images
    late_opacities = image.get_array()[:, 500, 3]
    assert (late_opacities > 0.15).sum() == (late_opacities > 0.01).sum() == 1


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (format_duration(-0.04), "0.0 s"),
        (format_duration(600), "10.0 min"),
        (format_duration(120, reference_s=600), "2.0 min"),
        (format_duration(6, reference_s=600), "6.0 s"),
        (format_duration(36_000), "10.0 h"),
        (format_memory(1234.4), "1,234 GB-s"),
        (format_memory(360_000), "100 GB-h"),
        (format_change(10, 12), "+20%"),
        (format_change(0, 12), ""),
    ],
)
def test_unit_suits_the_value(actual, expected):
    assert actual.split() == expected.split()
