"""The meaning of the DQN's inputs, which every trained agent depends on."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from simulator.mapreduce.workloads.builtin import CLUSTER, build_builtin_profile
from simulator.units import MB
from tuner.engines.mapreduce.safety.constraints import build_guard
from tuner.engines.mapreduce.search import AGENT_SPEC
from tuner.search.dqn_episode import SearchEpisode
from tuner.tuning.evaluator import CandidateEvaluator
from tuner.tuning.objective import Objective
from tuner.tuning.search_space import SearchSpace

PINNED_OBSERVATIONS = Path(__file__).with_name("pinned_observations.json")
# One dimension for each entry. They are fixed here, so the guard's own values may change.
DIMENSION_VALUES = [
    [{"split_max": 16 * MB}, {"split_min": 256 * MB}],
    [{"map_memory_mb": 2048, "map_heap_mb": 1639}],
    [{"map_limit": 30}],
    [{"map_speculative": False}],
    [{"io_buffer": 2**16}],
    [{"heartbeat_ms": 300}],
    [{"master_memory_mb": 1024, "master_heap_mb": 820}, {"uber": True}],
    [{"map_collector": "serial"}, {"map_collector": "parallel"}],
    [{"map_quick_jit": True}],
    [{"master_collector": "serial"}, {"master_collector": "parallel"}],
    [{"master_quick_jit": True}],
    [{"reduces": 7}],
    [{"sort_mb": 16}, {"sort_mb": 256}],
    [{"spill_percent": 0.6}],
    [{"sort_factor": 64}],
    [{"combine_spills": 2}],
    [{"compress": True, "codec": "lz4"}],
    [{"slowstart": 0.8}],
    [{"parallel_copies": 20}],
    [{"shuffle_buffer": 0.5, "shuffle_segment": 0.5, "shuffle_merge": 0.9}],
    [{"reduce_buffer": 0.5}],
    [{"reduce_memory_mb": 3072, "reduce_heap_mb": 2458}],
    [{"reduce_speculative": False}],
    [{"reduce_collector": "serial"}, {"reduce_collector": "parallel"}],
    [{"reduce_quick_jit": True}],
]


def compute_fixed_observations():
    """Return the observations before and after one action, on a job with distinct rates."""
    profile = build_builtin_profile("index")
    offsets = np.linspace(-0.2, 0.2, len(profile.log_parameters))
    profile = replace(profile, log_parameters=profile.log_parameters + offsets)
    guard = build_guard([profile.workload], CLUSTER)
    dimensions = {f"unnamed {index}": values for index, values in enumerate(DIMENSION_VALUES)}
    guard.space = SearchSpace(
        dimensions, profile.workload.settings, lambda changes: True, guard.constraints.parameters
    )
    guard.check_proposals = guard.check_safety  # so that the large containers above are allowed
    evaluator = CandidateEvaluator([profile], guard, Objective())
    start = np.arange(len(DIMENSION_VALUES)) % 2
    end = start.copy()
    end[[0, 12, 16]] = 1
    episode = SearchEpisode(AGENT_SPEC, evaluator, start[None])
    transitions = episode.follow_observed_path(end, 0.1)
    return np.array([transitions.observations[0], transitions.next_observations[-1]])


def test_features_keep_the_meaning_that_the_checkpoint_format_names():
    """Fail when a feature is added, removed, reordered or rescaled.

    Trained agents would misread such features: change `CHECKPOINT_FORMAT`, train the shipped agent
    again, and pin the new observations under the new format. If only the simulator's predictions
    changed, pin the new observations under the same format.
    """
    expected = json.loads(PINNED_OBSERVATIONS.read_text())[AGENT_SPEC.checkpoint_format]
    np.testing.assert_allclose(compute_fixed_observations(), expected, atol=1e-3)
