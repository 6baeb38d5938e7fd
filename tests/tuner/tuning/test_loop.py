"""The loop against scripted outcomes. `test_tune.py` has it on real Hadoop."""

from dataclasses import replace

import pytest

from connectors.launch import OutputDigest
from tests.support.real_runs import load_baseline, replace_counters, stretch_run
from tests.support.trials import build_trial
from tuner.search.coordinate_descent import CoordinateDescent
from tuner.tuning.loop import TuningLoop
from tuner.tuning.objective import Objective
from tuner.tuning.safety.locks import LockReason
from tuner.tuning.trial import TrialState

REAL = load_baseline("wordcount")


def tune(
    get_time_factor=lambda number, proposal: 0.6 if proposal.changes else 1,
    get_output=lambda number, proposal: "same",
    is_applied=lambda key: True,
    modify_trial=lambda number, trial: trial,
    **objective,
):
    """Run a whole tuning. Return its trials, its state, and the confirmed changes or None."""
    loop = TuningLoop(lambda queue: REAL.cluster, Objective(**objective), None, CoordinateDescent())
    trials = []
    while proposal := loop.propose_settings(6 - len(trials)):
        number = len(trials)
        settings = proposal.render_settings(REAL.jobs[0].conf)
        conf = {key: value for key, value in settings.items() if is_applied(key)}
        runs = [stretch_run(job, get_time_factor(number, proposal), conf) for job in REAL.jobs]
        content = get_output(number, proposal)
        trial = build_trial(runs, proposal, output=content and OutputDigest(1, 1, content, content))
        trials.append(modify_trial(number, trial))
        loop.record_trial(trials[-1])
    state = loop.get_state()
    best = state.confirmed_best
    return state.history.finished, state, best and state.space.get_changes(best.candidate)


def changes_splits(changes):
    return bool({"split_min", "split_max"} & changes.keys())


def test_a_gain_is_confirmed_on_a_fresh_run_within_the_budget():
    trials, _, best = tune()
    assert (trials[0].proposal.purpose, trials[-1].proposal.purpose) == ("baseline", "confirmation")
    assert len(trials) <= 6
    assert [trial.changes for trial in trials].count(best) == 2


def test_noise_is_no_gain():
    assert tune(lambda number, proposal: 0.96 if proposal.changes else 1)[2] is None


def test_a_surprising_gain_is_measured_against_a_second_baseline():
    def get_time_factor(number, proposal):
        other_tenants = 2.5 if number == 0 else 1
        return other_tenants * (0.6 if proposal.changes else 1)

    _, state, _ = tune(get_time_factor)
    assert len(state.all_baselines) == 2
    ratios = state.compute_ratios(state.confirmed_best.confirmations)
    assert ratios.time == pytest.approx(0.6, abs=0.001)


def test_one_lucky_run_is_never_the_best():
    trials, _, best = tune(lambda number, proposal: 0.5 if number == 1 else 1)
    assert "confirmation" in [trial.proposal.purpose for trial in trials]
    assert best is None


def test_a_long_queue_for_the_baseline_is_no_gain():
    def queue_baseline(number, trial):
        runs = [
            replace(job, submit_ms=job.submit_ms - 90_000 * (number == 0)) for job in trial.runs
        ]
        return trial.attach_runs(runs)

    assert tune(lambda number, proposal: 1, modify_trial=queue_baseline)[2] is None


def test_splits_are_tried_unasked_only_where_output_is_compared():
    assert any(changes_splits(trial.changes) for trial in tune()[0])
    assert not any(
        changes_splits(trial.changes) for trial in tune(get_output=lambda number, proposal: None)[0]
    )


def test_splits_that_change_the_output_are_dropped():
    trials, state, best = tune(
        get_output=lambda number, proposal: "other" if changes_splits(proposal.changes) else "same"
    )
    assert sum(changes_splits(trial.changes) for trial in trials) == 1
    assert best and not changes_splits(best)
    assert state.evaluator.guard.locks["split_min"].reason is LockReason.CHANGED_OUTPUT


def test_a_result_that_depends_on_spills_keeps_its_spills():
    def get_output(number, proposal):
        return (
            "other" if changes_splits(proposal.changes) or "sort_mb" in proposal.changes else "same"
        )

    trials, state, best = tune(get_output=get_output)
    assert state.evaluator.guard.locks["sort_mb"].reason is LockReason.CHANGED_OUTPUT
    assert best is None or not (changes_splits(best) or "sort_mb" in best)
    assert [trial.proposal.purpose for trial in trials].count("baseline") == 2


def test_output_that_varies_by_itself_is_reported_and_allows_no_splits():
    _, state, best = tune(get_output=lambda number, proposal: str(number))
    assert state.history.output_varies
    assert not changes_splits(best or {})


def test_settings_that_never_arrive_earn_no_credit():
    trials, state, best = tune(
        lambda number, proposal: 0.5 if number else 1, is_applied=lambda key: False
    )
    assert (len(trials), best) == (2, None)
    assert state.evaluator.guard.locks["sort_mb"].reason is LockReason.NOT_APPLIED


def test_a_key_that_does_not_arrive_leaves_the_search():
    trials, _, best = tune(is_applied=lambda key: "heartbeat" not in key)
    assert sum("heartbeat_ms" in trial.changes for trial in trials) == 1
    assert best and "heartbeat_ms" not in best


@pytest.mark.parametrize("state", ["FAILED", "SUCCEEDED"])
def test_settings_under_which_a_task_died_are_not_repeated(state):
    def fail_an_attempt(number, trial):
        job = trial.runs[0]
        failed_attempt = job.attempts[0]._replace(
            state="FAILED", diagnostics="Error: Java heap space"
        )
        failed_run = replace(job, state=state, attempts=[failed_attempt, *job.attempts])
        return (
            replace(trial.attach_runs([failed_run]), state=TrialState(state))
            if number == 1
            else trial
        )

    trials, _, best = tune(modify_trial=fail_an_attempt)
    failed = trials[1].changes
    assert all(trial.changes.get("sort_mb") != failed["sort_mb"] for trial in trials[2:])
    assert best and best != failed


def test_other_input_calls_for_a_new_baseline():
    def shrink_input(number, trial):
        job = trial.runs[0]
        smaller_run = replace_counters(
            replace(job, counters={"MAP_INPUT_RECORDS": 5}), BYTES_READ=50
        )
        return trial.attach_runs([smaller_run]) if number else trial

    trials, _, best = tune(lambda number, proposal: 0.5 if number else 1, modify_trial=shrink_input)
    assert (trials[2].proposal.purpose, best) == ("baseline", None)


def test_saving_memory_may_cost_time_only_within_a_deadline():
    def shorten_tasks(number, trial):
        job = trial.runs[0]
        short_attempts = [a._replace(start_ms=a.finish_ms - 1000) for a in job.attempts]
        return (
            trial.attach_runs([replace(job, attempts=short_attempts)]) if trial.changes else trial
        )

    def find_best(**objective):
        return tune(
            lambda number, proposal: 1.3 if proposal.changes else 1,
            modify_trial=shorten_tasks,
            **objective,
        )[2]

    assert find_best(kind="cost") is None
    assert find_best(kind="deadline", deadline_s=1.2 * REAL.runtime_s) is None
    assert find_best(kind="deadline", deadline_s=2 * REAL.runtime_s)


def test_noise_is_no_gain_under_a_missed_deadline_either():
    assert (
        tune(
            lambda number, proposal: 0.97 if proposal.changes else 1, kind="deadline", deadline_s=5
        )[2]
        is None
    )


def test_the_cost_objective_never_buys_time_with_memory():
    objective = Objective(kind="cost")
    assert (
        objective.compute_cost(0.95, 1.5, 100)
        > 0
        > objective.compute_cost(0.95, 1, 100)
        > objective.compute_cost(1, 0.65, 100)
    )


def test_a_cold_first_run_is_no_gain():
    trials, _, best = tune(lambda number, proposal: 1 if number else 1.2)
    assert ([trial.proposal.purpose for trial in trials].count("baseline"), best) == (2, None)


def test_splits_that_change_the_records_read_are_dropped():
    def change_record_count(number, trial):
        job = replace(
            trial.runs[0], counters={"MAP_INPUT_RECORDS": 7 + changes_splits(trial.changes)}
        )
        return trial.attach_runs([job])

    best = tune(
        get_output=lambda number, proposal: str(changes_splits(proposal.changes)),
        modify_trial=change_record_count,
    )[2]
    assert best and not changes_splits(best)


def test_an_unrelated_retry_does_not_discard_the_winner():
    def add_retry(number, trial):
        job = trial.runs[0]
        failed_attempt = job.attempts[0]._replace(
            state="FAILED", diagnostics="BlockMissingException"
        )
        retried = trial.attach_runs([replace(job, attempts=[failed_attempt, *job.attempts])])
        return retried if trial.proposal.purpose == "confirmation" else trial

    assert tune(modify_trial=add_retry)[2]
