"""The contract of every search strategy, and what each one adds."""

import copy
from functools import cache

import numpy as np
import pytest

from benchmarks.corpus import SHORT_JOBS
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.permissions import PERMISSIONS
from tests.support.real_runs import load_baseline, load_profile
from tuner.engines.mapreduce.safety.constraints import build_guard
from tuner.engines.mapreduce.search import AGENT_SPEC, create_search_strategy
from tuner.search.coordinate_descent import CoordinateDescent
from tuner.search.cross_entropy import CrossEntropySearch
from tuner.search.dqn import DqnRollout, DqnSearch
from tuner.search.dqn_episode import REWARD_SCALE, SearchEpisode
from tuner.search.q_network import initialize_network
from tuner.tuning.evaluator import CandidateEvaluator
from tuner.tuning.objective import Objective

each_strategy = pytest.mark.parametrize(
    "strategy",
    [CoordinateDescent(), CrossEntropySearch(), DqnSearch(AGENT_SPEC), create_search_strategy()],
    ids=lambda strategy: type(strategy).__name__,
)


@cache
def build_evaluator(job):
    profile = load_profile(job)
    guard = build_guard([profile.workload], load_baseline(job).cluster, PERMISSIONS)
    return CandidateEvaluator([profile], guard, Objective())


def override_evaluation(evaluator, **compute_fields):
    """Return a copy of `evaluator` whose evaluations have fields computed from the candidates."""

    def evaluate(candidates):
        fields = {name: compute(candidates) for name, compute in compute_fields.items()}
        return copy.replace(evaluator.evaluate(candidates), **fields)

    modified = copy.copy(evaluator)
    modified.evaluate = evaluate
    return modified


def accept_all(candidates):
    return np.ones(len(candidates), bool)


def find_lowest_cost(strategy, evaluator):
    return evaluator.compute_usable_costs(strategy.find_candidates(evaluator))[0]


@each_strategy
def test_candidates_are_usable_sorted_and_repeatable(strategy):
    evaluator = build_evaluator("terasort")
    candidates = strategy.find_candidates(evaluator)
    costs = evaluator.compute_usable_costs(candidates)
    assert np.isfinite(costs).all()
    assert costs[0] < 0
    assert (np.diff(costs) > -1e-9).all()
    assert np.array_equal(strategy.find_candidates(evaluator), candidates)


@each_strategy
def test_a_search_leaves_a_baseline_that_the_guard_rejects(strategy):
    evaluator = build_evaluator("wordcount")
    evaluator = override_evaluation(evaluator, safe=lambda candidates: candidates.any(axis=1))
    assert find_lowest_cost(strategy, evaluator) < 0


@each_strategy
def test_the_baseline_is_returned_if_the_guard_rejects_everything(strategy):
    evaluator = build_evaluator("wordcount")
    evaluator = override_evaluation(evaluator, safe=lambda candidates: ~accept_all(candidates))
    assert np.array_equal(strategy.find_candidates(evaluator), evaluator.space.origin[None])


@each_strategy
def test_the_baseline_is_returned_if_every_parameter_is_locked(strategy):
    profile = load_profile("wordcount")
    locks = dict.fromkeys(PARAMETERS, "locked")
    guard = build_guard([profile.workload], load_baseline("wordcount").cluster, also_locked=locks)
    evaluator = CandidateEvaluator([profile], guard, Objective())
    assert strategy.find_candidates(evaluator).shape == (1, 0)


def test_the_dqn_alone_finds_95_percent_of_the_descent_gain_on_most_real_jobs():
    gain_ratios = []
    for job in SHORT_JOBS:
        dqn_cost = find_lowest_cost(DqnSearch(AGENT_SPEC), build_evaluator(job))
        gain_ratios.append(dqn_cost / find_lowest_cost(CoordinateDescent(), build_evaluator(job)))
    assert np.median(gain_ratios) >= 0.95


def test_the_pretrained_network_gains_more_in_20_evaluations_than_an_untrained_one():
    def sum_lowest_costs(network):
        total = 0
        for job in SHORT_JOBS:
            rollout = DqnRollout(AGENT_SPEC, build_evaluator(job), network=network)
            rollout.run_steps(20)
            total += rollout.episode.usable_costs.min()
        return total

    layout = DqnRollout(AGENT_SPEC, build_evaluator("grep")).episode.compute_layout()
    # One untrained network may gain four times as much as another.
    untrained_cost = np.mean([sum_lowest_costs(initialize_network(layout, n)) for n in range(3)])
    assert sum_lowest_costs(None) < 2 * untrained_cost < 0


def test_the_hybrid_finds_a_gain_that_needs_four_changes_at_once():
    evaluator = build_evaluator("wordcount")
    required_dimensions = np.flatnonzero(evaluator.space.sizes == 2)[:4]

    def compute_cost(candidates):
        has_all_changes = candidates[:, required_dimensions].all(axis=1)
        return 0.01 * (candidates > 0).sum(axis=1) - has_all_changes

    evaluator = override_evaluation(
        evaluator, cost=compute_cost, safe=accept_all, affordable=accept_all
    )
    assert find_lowest_cost(CoordinateDescent(), evaluator) == 0
    assert find_lowest_cost(DqnSearch(AGENT_SPEC), evaluator) == 0
    assert find_lowest_cost(create_search_strategy(), evaluator) < -0.9


def test_the_hybrid_calls_the_simulator_at_most_40_times():
    """Guard the time of `mrtune advise`, which is mostly a fixed cost for each call."""
    batch_sizes = []

    def record_batch(candidates):
        batch_sizes.append(len(candidates))
        return accept_all(candidates)

    evaluator = override_evaluation(build_evaluator("wordcount"), safe=record_batch)
    create_search_strategy().find_candidates(evaluator)
    assert len(batch_sizes) <= 40


def test_the_gains_along_an_observed_path_sum_to_the_observed_gain():
    evaluator = build_evaluator("wordcount")
    end = CoordinateDescent().find_candidates(evaluator)[0]
    episode = SearchEpisode(AGENT_SPEC, evaluator, evaluator.space.origin[None])
    path = episode.follow_observed_path(end, 0.25)
    assert REWARD_SCALE * np.sinh(path.rewards).sum() == pytest.approx(0.25)
    assert np.array_equal(evaluator.space.action_value_index[path.actions], end[end > 0])


def compute_path_value_after_search(observed_gain):
    """Return the summed Q values of the path to descent's result, after a rollout that saw it."""
    evaluator = build_evaluator("wordcount")
    origin = evaluator.space.origin
    end = CoordinateDescent().find_candidates(evaluator)[0]
    path = SearchEpisode(AGENT_SPEC, evaluator, origin[None]).follow_observed_path(end, 0)
    observed = [(origin, 0), (end, observed_gain)]
    rollout = DqnRollout(AGENT_SPEC, evaluator, observed)
    rollout.run_steps(200)
    q_values = rollout.network.compute_q_values(path.observations)
    return q_values[np.arange(len(path.actions)), path.actions].sum()


def test_observed_gains_fine_tune_the_network():
    assert compute_path_value_after_search(3) > compute_path_value_after_search(-3)


def test_repeated_runs_of_the_same_settings_do_not_fine_tune_the_network():
    evaluator = build_evaluator("wordcount")
    origin = evaluator.space.origin
    pretrained = DqnRollout(AGENT_SPEC, evaluator).network
    rollout = DqnRollout(AGENT_SPEC, evaluator, [(origin, 0), (origin, 0.1)])
    rollout.run_steps(20)
    np.testing.assert_equal(rollout.network.weights, pretrained.weights)


def test_fine_tuning_changes_a_copy_of_the_network():
    evaluator = build_evaluator("wordcount")
    network = DqnRollout(AGENT_SPEC, evaluator).network
    initial_weights = copy.deepcopy(network.weights)
    end = CoordinateDescent().find_candidates(evaluator)[0]
    DqnRollout(AGENT_SPEC, evaluator, [(evaluator.space.origin, 0), (end, 1)], network).run_steps(5)
    np.testing.assert_equal(network.weights, initial_weights)
