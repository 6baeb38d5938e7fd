"""Trains the shipped weights of the eviction agent, on random traffic mixes and capacities.

python -m tuner.flows.pretraining
"""

from collections.abc import Iterable

import numpy as np
from torch import nn

from connectors.local.files import write_atomically
from policies.dqn import Hyperparameters, Learner, get_weights
from policies.weights import serialize_weights
from simulator.flows.eviction import EvictionPolicy, PeriodStats
from simulator.flows.switch import PolledSwitch
from simulator.flows.traffic import TrafficMix
from tuner.flows.agent import DISCOUNT, WEIGHTS_PATH, build_q_network
from tuner.flows.features import SETTINGS, TransitionBuilder, build_weights_signature
from tuner.terminal.formatting import report_progress

SEEDS = range(1000, 2200)  # tests and benchmarks use lower ones
UPDATE_COUNT = 25_000
_HYPERPARAMETERS = Hyperparameters(
    DISCOUNT, batch_size=512, replay_size=1_000_000, target_update_interval=100
)
_MAX_PERIODS_PER_TRACE = 200  # otherwise the smallest tables would dominate the replay memory


def sample_scenario(seed: int) -> tuple[TrafficMix, int]:
    """Return random traffic of one flow a second, and a capacity."""
    rng = np.random.default_rng(seed)

    def sample_log_uniform(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    capacity = round(sample_log_uniform(16, 1024))
    flow_count = round(min(capacity * sample_log_uniform(20, 200), 20_000))
    mouse_duration_s = capacity * sample_log_uniform(0.0005, 0.2)
    traffic = TrafficMix(
        flow_count=flow_count,
        flows_per_s=1,
        rule_count=None if rng.random() < 0.12 else round(capacity * sample_log_uniform(2, 100)),
        zipf_exponent=rng.uniform(0.6, 1.4),
        shift_interval_s=flow_count / sample_log_uniform(1.5, 20) if rng.random() < 0.4 else np.inf,
        elephant_fraction=rng.uniform(0, 0.2),
        mouse_flow=(round(sample_log_uniform(1, 10)), mouse_duration_s),
        elephant_flow=(
            round(sample_log_uniform(10, 150)),
            mouse_duration_s * sample_log_uniform(2, 40),
        ),
        log_std=rng.uniform(0, 1),
    )
    return traffic, capacity


def record_periods(traffic: TrafficMix, capacity: int, seed: int) -> list[PeriodStats]:
    """Return the periods of a policy that selects the setting with the fewest recent misses."""
    periods: list[PeriodStats] = []

    def select_best_setting(period: PeriodStats) -> int:
        periods.append(period)
        return int(np.sum([recent.miss_counts for recent in periods[-8:]], axis=0).argmin())

    switch = PolledSwitch(EvictionPolicy(capacity, SETTINGS, select_best_setting))
    for _, rule_ids in traffic.generate_packets(seed):
        for chunk in np.array_split(rule_ids, 50):
            switch.process_packets((), chunk.tolist())
            if len(periods) >= _MAX_PERIODS_PER_TRACE:
                return periods
    return periods


def pretrain_network(recordings: Iterable[list[PeriodStats]], update_count: int) -> nn.Module:
    learner = Learner(build_q_network(), _HYPERPARAMETERS, seed=0)
    rng = np.random.default_rng(0)
    for periods in recordings:
        transition_builder = TransitionBuilder()
        for period in periods:
            previous_setting = int(rng.integers(len(SETTINGS)))
            learner.replay.add(transition_builder.record_period(period, previous_setting))
    for learning_rate in np.geomspace(2e-3, 5e-5, update_count):
        learner.learning_rate = learning_rate
        learner.update(learner.replay.sample(_HYPERPARAMETERS.batch_size, rng))
    return learner.network


def main() -> None:
    report_progress(f"Simulating {len(SEEDS)} traces, then training on them: about two minutes")
    recordings = (record_periods(*sample_scenario(seed), seed) for seed in SEEDS)
    weights = get_weights(pretrain_network(recordings, UPDATE_COUNT))
    notes = {"traces": len(SEEDS), "updates": UPDATE_COUNT}
    write_atomically(WEIGHTS_PATH, serialize_weights(weights, build_weights_signature(), notes))
    report_progress(f"Saved {WEIGHTS_PATH}")


if __name__ == "__main__":
    main()
