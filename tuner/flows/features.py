"""The actions, observations and rewards of the eviction agent."""

import numpy as np

from policies.environment import Array, ObservationBatch, Transitions
from simulator.flows.eviction import LRU_SETTING, EvictionSetting, PeriodStats

SETTINGS = (  # one for each action
    EvictionSetting(burst_gap_polls=1, half_life_polls=4096),  # constant popularity
    EvictionSetting(burst_gap_polls=1, half_life_polls=512),
    EvictionSetting(burst_gap_polls=1, half_life_polls=64),  # shifting popularity
    EvictionSetting(burst_gap_polls=4, half_life_polls=1024),  # flows that pause
    EvictionSetting(burst_gap_polls=24, half_life_polls=256),
    LRU_SETTING,
)
_SETTING_COUNT = len(SETTINGS)
_SMOOTHING_FACTORS = np.array([[0.6], [0.2], [0.04]])  # of the moving averages, per period
_ACTIONS = np.arange(_SETTING_COUNT)
_ONE_HOT = np.eye(_SETTING_COUNT, dtype=np.float32)
_ACTION_MASKS = np.ones((_SETTING_COUNT, _SETTING_COUNT), bool)
_NOT_ENDED = np.zeros(_SETTING_COUNT, bool)
_REWARD_SCALE = 5  # brings the typical differences between settings near 1
_MIN_SAVING = -3
# A fraction of a period's misses, because the real table needs time to mirror a new leader.
_SWITCHING_COST = 0.01

FEATURE_COUNT = len(_SMOOTHING_FACTORS) * (_SETTING_COUNT + 1) + 2 + _SETTING_COUNT
_FEATURES_VERSION = 1  # increment it when the features change


def build_weights_signature() -> str:
    """Return the text that a weights file stores to identify its actions and features.

    It is a stored format, so its words do not follow the Python names.
    """
    settings = ", ".join(
        f"Setting(quiet={setting.burst_gap_polls}, half_life={setting.half_life_polls})"
        for setting in SETTINGS
    )
    return f"flow eviction {_FEATURES_VERSION}: ({settings})"


class TransitionBuilder:
    """Converts periods to transitions.

    The shadow tables give the reward of every action, so the agent needs no exploration.
    """

    def __init__(self) -> None:
        # By smoothing factor: each setting's saving, and then the log of the uses per miss.
        self._moving_averages = np.zeros((len(_SMOOTHING_FACTORS), _SETTING_COUNT + 1))
        self._period_count = 0
        # By current setting, which is also the last features, one-hot.
        self._observations = np.zeros((_SETTING_COUNT, FEATURE_COUNT), np.float32)
        self._observations[:, -_SETTING_COUNT:] = _ONE_HOT

    def get_observation(self, current_setting: int) -> ObservationBatch:
        return ObservationBatch(self._observations[current_setting, None], _ACTION_MASKS[:1])

    def record_period(self, period: PeriodStats, previous_setting: int) -> Transitions:
        """Return a transition for each setting that could have followed `previous_setting`."""
        miss_counts = np.array(period.miss_counts) + 1
        mean_miss_count = miss_counts.sum() / len(miss_counts)
        savings = np.maximum(_REWARD_SCALE * (1 - miss_counts / mean_miss_count), _MIN_SAVING)
        log_reuse = np.log((period.use_count + 1) / mean_miss_count)
        self._period_count += 1
        factors = np.maximum(_SMOOTHING_FACTORS, 1 / self._period_count)
        self._moving_averages += factors * (np.append(savings, log_reuse) - self._moving_averages)

        observations = np.tile(self._observations[previous_setting], (_SETTING_COUNT, 1))
        self._observations[:, :-_SETTING_COUNT] = self._compute_features(mean_miss_count)
        rewards = savings - _REWARD_SCALE * _SWITCHING_COST * (1 - _ONE_HOT[previous_setting])
        return Transitions(
            observations, _ACTIONS, rewards, self._observations, _ACTION_MASKS, _NOT_ENDED
        )

    def _compute_features(self, mean_miss_count: float) -> Array:
        savings = self._moving_averages[:, :-1]
        log_reuse = self._moving_averages[:, -1]
        # Logarithmic, as the best settings often differ by 1%, and the worst by 50%.
        regrets = np.log1p(10 * (savings.max(axis=1, keepdims=True) - savings)) - 1
        # Reuse falls at once when popularity shifts. The shadows diverge only later.
        reuse_trend = _REWARD_SCALE * (log_reuse[:-1] - log_reuse[-1])
        noise_levels = [4 / np.sqrt(mean_miss_count), 1 / np.sqrt(self._period_count)]
        return np.concatenate([regrets.ravel(), reuse_trend, log_reuse[-1:] / 2, noise_levels])
