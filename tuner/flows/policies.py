"""The policies that `--policy` names."""

from collections.abc import Callable
from enum import StrEnum

from simulator.flows.baselines import (
    BeladyTable,
    BurstLfuTable,
    IdleTimeoutTable,
    LruTable,
    SimulatedTable,
)
from simulator.flows.eviction import LRU_SETTING, EvictionPolicy
from simulator.flows.switch import PolledSwitch


class PolicyName(StrEnum):
    DQN = "dqn"
    POLLED_LRU = "polled_lru"
    LRU = "lru"
    IDLE_TIMEOUT = "idle_timeout"
    BURST_LFU = "burst_lfu"
    BELADY = "belady"


def _create_dqn_policy(capacity: int) -> EvictionPolicy:
    from tuner.flows.agent import EvictionAgent, load_pretrained_network  # torch is slow to import
    from tuner.flows.features import SETTINGS

    agent = EvictionAgent(load_pretrained_network())
    return EvictionPolicy(capacity, SETTINGS, agent.select_setting)


# Each factory takes the capacity. A controller can run only the first group.
CONTROLLER_POLICY_FACTORIES: dict[PolicyName, Callable[[int], EvictionPolicy]] = {
    PolicyName.DQN: _create_dqn_policy,
    PolicyName.POLLED_LRU: lambda capacity: EvictionPolicy(capacity, [LRU_SETTING]),
}
_BASELINE_FACTORIES: dict[PolicyName, Callable[[int], SimulatedTable]] = {
    PolicyName.LRU: LruTable,
    PolicyName.IDLE_TIMEOUT: IdleTimeoutTable,
    PolicyName.BURST_LFU: BurstLfuTable,
    PolicyName.BELADY: BeladyTable,
}


def create_simulated_table(name: PolicyName, capacity: int) -> SimulatedTable:
    if name in CONTROLLER_POLICY_FACTORIES:
        return PolledSwitch(CONTROLLER_POLICY_FACTORIES[name](capacity))
    return _BASELINE_FACTORIES[name](capacity)
