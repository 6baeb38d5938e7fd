import random
from collections import Counter
from functools import cache, lru_cache

import numpy as np
import pytest

from simulator.flows.baselines import BeladyTable, BurstLfuTable, IdleTimeoutTable, LruTable
from simulator.flows.bloom import BloomFilterTable
from simulator.flows.bursts import BurstTable
from simulator.flows.eviction import LRU_SETTING, POLLS_PER_PERIOD, EvictionPolicy, EvictionSetting
from simulator.flows.preinstall import RulePool
from simulator.flows.switch import PolledSwitch
from simulator.flows.traffic import TrafficMix


def count_packet_ins(table, rule_ids, times_s=None):
    """Return the packet-in count of `table` on a trace that is passed in two batches."""
    times_s = times_s or range(len(rule_ids))
    split = len(rule_ids) // 3
    table.process_packets(times_s[:split], rule_ids[:split])
    table.process_packets(times_s[split:], rule_ids[split:])
    return table.packet_in_count


def find_min_misses_exhaustively(rule_ids, capacity):
    @cache
    def count_from(index, installed):
        if index == len(rule_ids):
            return 0
        if rule_ids[index] in installed:
            return count_from(index + 1, installed)
        extended = installed | {rule_ids[index]}
        next_states = [extended]
        if len(extended) > capacity:
            next_states = [extended - {victim} for victim in extended]
        return 1 + min(count_from(index + 1, state) for state in next_states)

    return count_from(0, frozenset())


@pytest.mark.parametrize("seed", range(25))
def test_belady_is_optimal_and_lru_equals_functools(seed):
    rng = random.Random(seed)
    rule_ids = rng.choices(range(7), k=40)
    capacity = rng.randint(1, 4)
    minimum = find_min_misses_exhaustively(rule_ids, capacity)
    assert count_packet_ins(BeladyTable(capacity), rule_ids) == minimum
    cached_str = lru_cache(capacity)(str)
    for rule_id in rule_ids:
        cached_str(rule_id)
    assert count_packet_ins(LruTable(capacity), rule_ids) == cached_str.cache_info().misses


def test_idle_timeout_rejects_rules_until_one_expires():
    assert count_packet_ins(IdleTimeoutTable(1), list("abbabba"), [0, 1, 2, 9, 19, 20, 21]) == 5


def test_burst_lfu_counts_bursts_instead_of_packets():
    rules = ["frequent"] * 2 + ["long"] * 50 + ["new", "frequent"]
    times_s = [0, 5, *np.linspace(10, 14, 50), 20, 25]
    assert count_packet_ins(BurstLfuTable(2), rules, times_s) == 3
    assert count_packet_ins(LruTable(2), rules, times_s) == 4


@pytest.mark.parametrize(("half_life", "expected_victim"), [(1000, "recent"), (10, "old")])
def test_burst_weights_decay(half_life, expected_victim):
    table = BurstTable(2, burst_gap=1, half_life=half_life)
    for now, rule in ((0, "old"), (2, "old"), (4, "old"), (100, "recent")):
        table.record_use(rule, now)
    assert table.record_use("new", 102) == expected_victim


def test_bloom_filters_evict_the_rule_seen_in_the_fewest_recent_intervals():
    assert count_packet_ins(BloomFilterTable(2), [1, 1, 2, 3, 1, 2], [0, 1, 1.5, 2, 3, 4]) == 4


@pytest.mark.parametrize("seed", range(5))
def test_capacity_holds_under_random_selections_discards_and_resizes(seed):
    rng = random.Random(seed)
    settings = [EvictionSetting(1, 50), EvictionSetting(8, 1000), LRU_SETTING]
    capacity = 10
    policy = EvictionPolicy(capacity, settings, lambda period: rng.randrange(3))
    for _ in range(300):
        PolledSwitch(policy).process_packets((), [int(rng.paretovariate(0.3)) for _ in range(20)])
        assert 0 < len(policy.installed) <= capacity
        policy.discard_rule(rng.choice(list(policy.installed)))
        previous_rules = set(policy.installed)
        capacity = rng.randint(1, 15)
        victims = policy.set_capacity(capacity)
        assert set(policy.installed) == previous_rules - set(victims)
        assert len(policy.installed) <= capacity


def test_policy_falls_back_to_lru_from_a_worse_setting():
    rng = random.Random(0)
    rule_ids = [index // 10 + rng.randrange(150) for index in range(20_000)]  # a sliding window
    setting = EvictionSetting(1, 4096)
    without_fallback = count_packet_ins(PolledSwitch(EvictionPolicy(200, [setting])), rule_ids)
    policy = EvictionPolicy(200, [setting, LRU_SETTING])
    with_fallback = count_packet_ins(PolledSwitch(policy), rule_ids)
    assert with_fallback < 1.05 * count_packet_ins(LruTable(200), rule_ids) < without_fallback / 2


def test_shadows_are_suspended_in_stable_traffic_and_resume_on_a_shift():
    periods = []

    def select_first_setting(period):
        periods.append(period)
        return 0

    settings = [EvictionSetting(1, 4096), EvictionSetting(1, 64), LRU_SETTING]
    policy = EvictionPolicy(20, settings, select_first_setting)
    switch = PolledSwitch(policy)

    def measure_compared_fraction(rule_ids):
        periods.clear()
        previous_poll_count = policy.poll_count
        switch.process_packets((), rule_ids)
        return len(periods) * POLLS_PER_PERIOD / (policy.poll_count - previous_poll_count)

    rng = random.Random(0)
    rule_ids = [int(rng.paretovariate(0.2)) for _ in range(50_000)]
    measure_compared_fraction(rule_ids[:25_000])
    assert measure_compared_fraction(rule_ids[25_000:]) < 0.3
    assert periods
    assert all(min(period.miss_counts) > 0 for period in periods)
    assert measure_compared_fraction([-rule_id for rule_id in rule_ids[:2000]]) > 0.8


def test_rule_pool_selects_by_either_threshold_up_to_the_capacity():
    pool = RulePool(observation_s=10)
    rules = ["frequent", "frequent", "rare", "late", "frequent", "late"]
    assert pool.record_packets([0, 1, 2, 9, 10, 11], rules) == 4
    pool.record_packets([12, 13, 14], ["late", "rare", "unseen"])
    assert pool.count_packet_ins(9, [2, np.inf], [0, 1]).tolist() == [[4, 2], [5, 3]]
    assert pool.count_packet_ins(1, [2], [1]).tolist() == [[4]]


def test_default_mix_has_the_published_flow_sizes_in_time_order():
    batches = list(TrafficMix(flow_count=300, rule_count=None).generate_packets(seed=0))
    times_s, rule_ids = map(np.concatenate, zip(*batches, strict=True))
    flow_counts_by_size = Counter(Counter(rule_ids.tolist()).values())
    assert len(batches) > 1
    assert (np.diff(times_s) >= 0).all()
    assert flow_counts_by_size.keys() == {175, 17_534}
    assert flow_counts_by_size.total() == 300
    assert 15 < flow_counts_by_size[17_534] < 45
