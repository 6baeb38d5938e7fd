"""The DQN that selects an eviction setting. It is pre-trained, and keeps learning online."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from policies.dqn import Hyperparameters, Learner, build_mlp, set_weights
from policies.weights import WeightsError, read_weights
from simulator.errors import ConfigurationError
from simulator.flows.eviction import PeriodStats
from tuner.flows.features import FEATURE_COUNT, SETTINGS, TransitionBuilder, build_weights_signature

WEIGHTS_PATH = Path(__file__).with_name("eviction.safetensors")
DISCOUNT = 0.8

# The learning rate is low, so that a few noisy periods cannot undo the pre-training.
_ONLINE_HYPERPARAMETERS = Hyperparameters(
    DISCOUNT, learning_rate=1e-4, replay_size=2**14, learning_starts=2**8
)
_PERIODS_PER_UPDATE = 8


def build_q_network() -> nn.Module:
    torch.set_num_threads(1)  # the network is tiny, and its sums must be reproducible
    return build_mlp((FEATURE_COUNT, 48, 48, len(SETTINGS)), seed=0)


def load_pretrained_network() -> nn.Module:
    try:
        weights, _ = read_weights(WEIGHTS_PATH, build_weights_signature())
    except WeightsError as error:
        raise ConfigurationError(f"{WEIGHTS_PATH} {error}", "Reinstall mrtune") from error
    network = build_q_network()
    set_weights(network, weights)
    return network


class EvictionAgent:
    def __init__(self, network: nn.Module, learns_online: bool = True) -> None:
        self._learner = Learner(network, _ONLINE_HYPERPARAMETERS, seed=0)
        self._learns_online = learns_online
        self._transition_builder = TransitionBuilder()
        self._rng = np.random.default_rng(0)
        self._current_setting = 0
        self._previous_setting = 0
        self._period_count = 0

    def select_setting(self, period: PeriodStats) -> int:
        """Learn from the finished `period`, and return the next period's index in SETTINGS."""
        learner = self._learner
        learner.replay.add(self._transition_builder.record_period(period, self._previous_setting))
        self._period_count += 1
        if (
            self._learns_online
            and self._period_count % _PERIODS_PER_UPDATE == 0
            and len(learner.replay) >= _ONLINE_HYPERPARAMETERS.learning_starts
        ):
            learner.update(learner.replay.sample(_ONLINE_HYPERPARAMETERS.batch_size, self._rng))
        observation = self._transition_builder.get_observation(self._current_setting)
        self._previous_setting = self._current_setting
        self._current_setting = int(learner.act(observation)[0])
        return self._current_setting
