"""The verdict on paired runs. test_session.py has the whole command."""

from dataclasses import replace

import pytest

from connectors.launch import OutputDigest
from tests.support.real_runs import load_first_job, stretch_run
from tests.support.trials import build_trial
from tuner.oneshot.comparison import compare_trials
from tuner.terminal.validation import format_comparison
from tuner.tuning.objective import Objective
from tuner.tuning.trial import TrialState

SETTINGS = {"mapreduce.task.io.sort.mb": "32"}


def build_trials(time_factors, settings=None, outputs=None, is_applied=True):
    job = load_first_job("terasort")
    return [
        build_trial(
            [stretch_run(job, factor, settings if is_applied else None)],
            settings=settings or {},
            output=OutputDigest(1, 1, output, "files"),
        )
        for factor, output in zip(time_factors, outputs or "s" * len(time_factors), strict=True)
    ]


def compare(advised, baselines=None, is_made_elsewhere=False, **objective):
    baselines = baselines or build_trials([1] * len(advised))
    return compare_trials(baselines, advised, is_made_elsewhere, Objective(**objective))


def format_on_one_line(comparison):
    return " ".join(format_comparison(comparison).split())


def test_the_gain_and_its_interval_come_from_the_pairs():
    comparison = compare(build_trials([0.4, 1, 2.5], SETTINGS), build_trials([1, 2, 4]))
    result = comparison.to_json()
    assert (result["faults"], result["output"], result["gain"]) == ([], "equal", 0.5)
    # The logs of 0.4, 0.5 and 0.625 have a deviation of 0.2231; t is 4.30 for three pairs.
    assert result["gain_interval"] == pytest.approx([0.130, 0.713], abs=0.002)
    assert format_comparison(comparison).endswith("Valid.")


def test_an_interval_that_includes_zero_establishes_no_gain():
    comparison = compare(build_trials([0.4, 0.75], SETTINGS))
    text = format_on_one_line(comparison)
    assert "Valid" not in text
    assert "The output is equal, but the gain is not established" in text
    # The mean log is -0.602, with a deviation of 0.444: t(4) * 0.444 / sqrt(5) is 0.552.
    assert "--pairs 5 would settle it" in text
    assert (comparison.to_json()["gain_established"], comparison.problems) == (False, [])


def test_more_than_ten_pairs_have_an_interval():
    comparison = compare(build_trials([0.8, 0.9] * 6, SETTINGS))
    assert comparison.to_json()["gain_interval"] == pytest.approx([0.118, 0.184], abs=0.002)


@pytest.mark.parametrize(
    ("baseline_outputs", "advised_options", "problem"),
    [
        ("sss", {"time_factors": [1.1] * 3}, "slower"),
        ("sss", {"outputs": "sos"}, "other records"),
        ("abc", {"outputs": "def"}, "varies by itself"),
        ("sss", {"is_applied": False}, "not applied"),
    ],
)
def test_each_problem_is_named(baseline_outputs, advised_options, problem):
    advised = build_trials(**{"time_factors": [0.5] * 3, "settings": SETTINGS, **advised_options})
    comparison = compare(advised, build_trials([1] * 3, outputs=baseline_outputs))
    assert len(comparison.problems) == 1
    assert problem in comparison.problems[0]
    assert "Not valid" in format_comparison(comparison)


def test_a_failed_job_is_a_problem():
    (trial,) = build_trials([1], SETTINGS)
    assert "failed" in compare([replace(trial, state=TrialState.FAILED)]).problems[0]


def test_advice_for_another_cluster_is_not_judged_by_its_speed_here():
    comparison = compare(build_trials([1.5] * 3, SETTINGS), is_made_elsewhere=True)
    assert comparison.problems == []
    assert "not the gain on that cluster" in format_on_one_line(comparison)


def test_the_objectives_limit_holds():
    def describe_problems(time_factor, settings=SETTINGS, **objective):
        return " ".join(compare(build_trials([time_factor] * 3, settings), **objective).problems)

    large_container = {"mapreduce.map.memory.mb": "4096"}
    assert "too much memory" in describe_problems(0.9, large_container)
    assert "more memory-seconds" in describe_problems(0.9, large_container, kind="cost")
    assert "misses its deadline" in describe_problems(0.9, kind="deadline", deadline_s=10)
    deadline_s = 0.6 * load_first_job("terasort").runtime_s
    assert describe_problems(0.5, large_container, kind="deadline", deadline_s=deadline_s) == ""


def test_a_failed_attempt_is_a_problem_although_its_retry_succeeded():
    first, *others = build_trials([0.5] * 3, SETTINGS)
    (job,) = first.runs
    failed = job.attempts[0]._replace(state="FAILED", diagnostics="Java heap space")
    retried = first.attach_runs([replace(job, attempts=[failed, *job.attempts])])
    assert "heap" in compare([retried, *others], is_made_elsewhere=True).problems[0]


def test_secrets_in_a_settings_file_are_not_shown():
    comparison = compare(build_trials([0.5] * 3, {**SETTINGS, "fs.s3a.secret.key": "hunter2"}))
    assert "hunter2" not in repr(comparison.to_json()) + format_comparison(comparison)


def test_a_whole_number_is_applied_with_or_without_its_fraction():
    key = "mapreduce.reduce.input.buffer.percent"
    advised = [
        replace(trial, settings={key: "1.0"}) for trial in build_trials([0.5] * 3, {key: "1"})
    ]
    assert compare(advised).problems == []


@pytest.mark.parametrize(
    ("settings", "diagnostics", "is_problem"),
    [
        (SETTINGS, "No space left on device", False),
        ({"mapreduce.map.output.compress": "true"}, "No space left on device", True),
        ({"mapreduce.cluster.local.dir": "/small"}, "No space left on device", True),
        (SETTINGS, "Container exited with a non-zero exit code 137", True),
    ],
)
def test_a_failed_attempt_is_a_problem_only_if_the_settings_can_cause_it(
    settings, diagnostics, is_problem
):
    first, *others = build_trials([0.5] * 3, settings)
    (job,) = first.runs
    failed = job.attempts[0]._replace(state="FAILED", diagnostics=diagnostics)
    retried = first.attach_runs([replace(job, attempts=[failed, *job.attempts])])
    assert bool(compare([retried, *others], is_made_elsewhere=True).problems) == is_problem


@pytest.mark.parametrize(
    ("settings", "is_problem"),
    [(SETTINGS, False), ({"yarn.app.mapreduce.am.resource.mb": "512"}, True)],
)
def test_a_restart_is_a_problem_if_the_application_master_was_resized(settings, is_problem):
    first, *others = build_trials([0.5] * 3, settings)
    restarted = first.attach_runs([replace(first.runs[0], am_attempt_count=2)])
    assert bool(compare([restarted, *others], is_made_elsewhere=True).problems) == is_problem
