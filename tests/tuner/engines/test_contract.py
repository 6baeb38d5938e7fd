"""What the neutral code expects of every engine. A new engine adds its samples to SAMPLE_RUNS."""

import json
import math
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from simulator.hadoop.application import FAILED
from simulator.hadoop.failures import Failure, FailureCause, Role
from simulator.hadoop.permissions import PERMISSIONS
from tests.support.real_runs import load_baseline
from tests.support.trials import build_trial
from tuner.search.coordinate_descent import CoordinateDescent
from tuner.tuning.engine import ENGINE_NAMES, get_engine
from tuner.tuning.evaluator import CandidateEvaluator
from tuner.tuning.loop import TuningLoop
from tuner.tuning.objective import Objective
from tuner.tuning.safety.locks import Lock, LockReason
from tuner.wrapper.proposal import SettingsProposal


def load_mapreduce_sample(job_name):
    baseline = load_baseline(job_name)
    return baseline.jobs[0], baseline.cluster


# By engine: functions that return a real untuned run and its cluster. The runs' code must differ.
SAMPLE_RUNS = {
    "mapreduce": [
        lambda: load_mapreduce_sample("wordcount"),
        lambda: load_mapreduce_sample("join"),
    ],
}


@cache
def fit_sample(engine_name, index):
    engine = get_engine(engine_name)
    run, cluster = SAMPLE_RUNS[engine_name][index]()
    model = engine.fit_model([run], cluster)
    return SimpleNamespace(engine=engine, run=run, cluster=cluster, model=model)


@pytest.fixture(params=[(name, index) for name in ENGINE_NAMES for index in range(2)], ids=str)
def sample(request):
    return fit_sample(*request.param)


def build_evaluator(sample, allow=PERMISSIONS, **options):
    guard = sample.engine.build_guard([sample.model], sample.cluster, allow, **options)
    return CandidateEvaluator([sample.model], guard, Objective(frozenset(allow)))


def draw_changes(evaluator, count=30):
    candidates = evaluator.space.sample_candidates(np.random.default_rng(0), count)
    return [evaluator.space.get_changes(candidate) for candidate in candidates]


def list_searched_names(evaluator):
    dimensions = evaluator.space.dimensions.values()
    return {name for values in dimensions for changes in values for name in changes}


def test_a_run_survives_storage(sample):
    assert sample.run.engine == sample.engine.name
    assert sample.engine.deserialize_run(json.loads(json.dumps(sample.run.to_json()))) == sample.run


def test_the_summary_and_the_details_agree_with_the_run(sample):
    engine, run = sample.engine, sample.run
    summary, details = engine.summarize_run(run, {}), engine.describe_run(run)
    assert (summary.id, summary.runtime_s, summary.complete) == (run.job_id, run.runtime_s, True)
    assert (details.id, details.input_bytes) == (summary.id, summary.input_bytes)
    assert details.memory_gb_s == pytest.approx(summary.memory_gb_s)
    assert summary.task_count == sum(map(len, details.group_successful_attempts().values())) > 0
    assert summary.peak_memory_mb
    assert all(engine.parameters[name].is_memory_size for name in summary.peak_memory_mb)
    assert engine.get_skip_reason(run) is None
    assert engine.has_tunable_work(run)


def test_a_failed_run_has_a_failure(sample):
    summary = sample.engine.summarize_run(replace(sample.run, state=FAILED), {})
    assert not summary.complete
    assert summary.list_failures()


@pytest.mark.parametrize("engine_name", ENGINE_NAMES)
def test_recurring_runs_are_grouped_and_others_are_not(engine_name):
    engine = get_engine(engine_name)
    run, other = (fit_sample(engine_name, index).run for index in range(2))
    monday, tuesday = (replace(run, job_id=day, name=f"load {day}") for day in ("01-04", "01-05"))
    assert engine.get_group_id(monday) == engine.get_group_id(tuesday)
    assert engine.get_group_id(run) != engine.get_group_id(replace(run, user="someone-else"))
    assert engine.summarize_run(run, {}).code_digest != engine.summarize_run(other, {}).code_digest
    assert engine.has_same_input(monday, tuesday)
    assert not engine.has_same_input(run, other)


def test_rendered_settings_read_back_as_exactly_the_changes(sample):
    engine, conf = sample.engine, sample.run.conf
    baseline_settings = engine.get_effective_settings(conf)
    assert baseline_settings.keys() == engine.parameters.keys()
    assert engine.render_settings({}, conf) == {}
    for changes in draw_changes(build_evaluator(sample)):
        tuned_conf = {**conf, **engine.render_settings(changes, conf)}
        assert engine.get_effective_settings(tuned_conf) == baseline_settings | changes
        assert engine.summarize_run(replace(sample.run, conf=tuned_conf), changes).settings_applied
        assert not engine.summarize_run(sample.run, changes).settings_applied


def test_run_accepts_and_renders_the_pinned_changes_alike(sample):
    engine, conf = sample.engine, sample.run.conf
    for changes in draw_changes(build_evaluator(sample)):
        wire_form = json.dumps(["trial", engine.pin_changes(changes, conf), []])
        proposal = SettingsProposal.from_json(json.loads(wire_form))
        wrapped_conf = {**conf, **proposal.render_settings(conf)}
        tuned_conf = {**conf, **engine.render_settings(changes, conf)}
        expected = engine.get_effective_settings(tuned_conf)
        assert engine.get_effective_settings(wrapped_conf) == expected


def test_the_model_reproduces_its_run_and_grows_with_the_input(sample):
    model, cluster = sample.model, sample.cluster
    summary = sample.engine.summarize_run(sample.run, {})
    prediction = model.predict(cluster, {})
    assert prediction.runtime_s.item() == pytest.approx(summary.runtime_s, rel=0.1)
    assert prediction.memory_gb_s.item() == pytest.approx(summary.memory_gb_s, rel=0.2)
    larger = model.scale_input(4 * summary.input_bytes).predict(cluster, {})
    assert larger.runtime_s.item() > 1.5 * prediction.runtime_s.item()
    assert 0 < model.noise <= model.estimate_uncertainty(cluster, {}).item() < 1


def test_a_batch_gives_what_its_rows_give_alone(sample):
    evaluator = build_evaluator(sample)
    candidates = evaluator.space.sample_candidates(np.random.default_rng(0), 5)
    batch = evaluator.evaluate(candidates)
    for index, candidate in enumerate(candidates):
        single = evaluator.evaluate(candidate[None])
        assert single.cost[0] == pytest.approx(batch.cost[index])
        assert single.safe[0] == batch.safe[index]
    assert evaluator.compute_usable_costs(evaluator.space.origin[None]) == pytest.approx([0])


def test_the_guard_obeys_permissions_locks_and_ranges(sample):
    parameters = sample.engine.parameters
    names = list_searched_names(evaluator := build_evaluator(sample, allow=()))
    assert {parameters[name].permission for name in names} <= {"", *evaluator.guard.permissions}
    assert names < list_searched_names(build_evaluator(sample))
    name = min(name for name in names if type(parameters[name].default) is int)
    locks = {name: Lock(LockReason.NOT_APPLIED, "a reason")}
    assert name not in list_searched_names(build_evaluator(sample, locks=locks))
    assert sample.engine.group_locked_keys(locks) == {"a reason": [parameters[name].key]}
    assert name not in list_searched_names(build_evaluator(sample, ranges={name: (-2, -2)}))


def test_settings_that_failed_are_excluded(sample):
    evaluator = build_evaluator(sample)
    candidate = CoordinateDescent().find_candidates(evaluator)[0]
    failure = sample.engine.get_timeout_failure()
    evaluator.guard.exclusions.add(evaluator.space.get_changes(candidate), failure)
    assert not evaluator.evaluate(candidate[None]).safe[0]
    assert not sample.engine.get_suspect_parameters(Failure(Role.AM, FailureCause.NODE))


def test_a_changed_output_locks_part_of_what_was_changed(sample):
    engine = sample.engine
    for changes in draw_changes(build_evaluator(sample)):
        suspects, _ = engine.find_output_suspects(changes, allow=())
        assert changes.keys() & suspects
    assert not engine.may_change_files({}, [sample.run], PERMISSIONS)
    assert engine.get_verifiable_permissions([sample.run]) <= PERMISSIONS.keys()


def test_the_load_is_finite(sample):
    wait_s, task_cores, host_cores = sample.engine.measure_load([sample.run], sample.cluster)
    assert 0 <= wait_s < sample.run.runtime_s
    assert 0 < task_cores <= 1
    assert 0 < host_cores < math.inf


def test_the_loop_proposes_and_explains_a_gain_with_the_engines_search(sample):
    loop = TuningLoop(lambda queue: sample.cluster, Objective())
    loop.record_trial(build_trial([sample.run]))
    proposal = loop.propose_settings(5)
    assert proposal.predicted_s[0] < sample.run.runtime_s
    state = loop.get_state()
    reasons = state.explain_candidate(CoordinateDescent().find_candidates(state.evaluator)[0])
    assert reasons
    assert all(reason.why and reason.changes for reason in reasons)


def test_advice_predicts_a_gain_on_the_inferred_cluster(sample):
    cluster = sample.engine.infer_cluster([sample.run])
    totals = (10 * sample.run.runtime_s, 1000)
    advice = sample.engine.recommend_settings([sample.run], totals, cluster, Objective())
    assert advice.settings
    gain = 1 - advice.predicted_runtime_s / advice.baseline_runtime_s
    assert advice.saving_s == pytest.approx(gain * totals[0], abs=0.2)
