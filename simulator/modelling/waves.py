"""How long a set of tasks takes in a number of containers that share cores."""

from typing import NamedTuple

import numpy as np

from simulator.modelling.batch import Array


class Waves(NamedTuple):
    wave_count: Array
    concurrency: Array  # tasks that run at once
    full_s: Array  # while every container is in use
    tail_s: Array  # while the last tasks finish
    busy_s: Array  # the sum of the tasks' durations
    tail_task_count: Array

    @property
    def duration_s(self) -> Array:
        return np.asarray(self.full_s + self.tail_s)

    @property
    def mean_task_count(self) -> Array:
        """How many tasks run at once, averaged over the duration."""
        return np.asarray(self.busy_s / (self.duration_s + 1e-9))


def compute_smooth_maximum(*limits: Array) -> Array:
    """Return the 8-norm of `limits`: bottlenecks of similar size interfere with each other."""
    total = sum(np.square(np.square(np.square(limit))) for limit in limits)
    return np.asarray(np.sqrt(np.sqrt(np.sqrt(total))))


def simulate_waves(
    task_counts: Array,
    uncontended_s: Array,
    cpu_s: Array,
    slots: Array,
    cores: Array,
    gap_s: Array,
    stall_share: Array,
    duration_log_std: float,
) -> Waves:
    """Schedule tasks in `slots` containers on `cores` cores, the largest first.

    `task_counts`, `uncontended_s` and `cpu_s` have three rows: the one longest task, the large
    tasks and the small tasks. `gap_s` passes between two tasks in a slot, and `stall_share` of it
    idles the cores too.
    """
    large_count = task_counts[0] + task_counts[1]
    small_count = task_counts[2]
    task_count = np.maximum(large_count + small_count, 1)
    concurrency = np.minimum(slots, task_count)
    longest_s = uncontended_s[0]
    large_s = np.where(task_counts[1] > 0, uncontended_s[1], longest_s)
    small_s = uncontended_s[2] + 1e-9
    total_s = (task_counts[:, None] * uncontended_s).sum(axis=0)
    cores_per_task = (task_counts[:, None] * cpu_s).sum(axis=0) / (total_s + 1e-9)

    # Small tasks first fill the containers that the last wave of large tasks leaves free.
    large_waves = np.ceil(large_count / concurrency)
    last_large_count = large_count - (large_waves - 1) * concurrency
    backfill_count = (concurrency - last_large_count) * np.ceil(large_s / small_s - 1e-6)
    overflow_count = np.maximum(small_count - backfill_count, 0)
    small_waves = np.ceil(overflow_count / concurrency)
    makespan_s = large_waves * large_s + small_waves * small_s
    last_small_count = overflow_count - (small_waves - 1) * concurrency
    tail_count = np.where(overflow_count > 0, last_small_count, last_large_count)

    # Tasks of uneven duration drift apart, and the schedule tends to a steady flow.
    wave_count = np.ceil(task_count / concurrency)
    drift = np.minimum(2 * duration_log_std * np.sqrt(wave_count), 1) * (wave_count > 1)
    steady_makespan_s = (total_s + large_s * (concurrency - 1) / 2) / concurrency
    makespan_s += drift * (steady_makespan_s - makespan_s)
    tail_count = tail_count + drift * (concurrency / 2 - tail_count)

    solo_s = np.maximum(longest_s - makespan_s, 0)  # the longest task outlasts all others
    shared_s = total_s - solo_s
    makespan_s = np.maximum(makespan_s, shared_s / concurrency)
    idle_slot_s = concurrency * makespan_s - shared_s
    tail_s = np.minimum(idle_slot_s / np.maximum(concurrency - tail_count, 0.5), makespan_s)
    full_s = makespan_s - tail_s
    gaps_s = (wave_count - 1) * gap_s

    # The times so far are uncontended. This load is of one running task.
    cpu_load = cores_per_task / cores

    def compute_slowdown(running_count: Array | int) -> Array:
        return compute_smooth_maximum(np.ones(1), running_count * cpu_load)

    slot_s = full_s * concurrency
    contended_full_s = compute_smooth_maximum(
        full_s + gaps_s, slot_s * cpu_load + stall_share * gaps_s
    )
    tail_s = tail_s * compute_slowdown(tail_count)
    solo_s = solo_s * compute_slowdown(1)
    stalled_s = np.minimum(gaps_s, contended_full_s - full_s)
    busy_s = (contended_full_s - stalled_s) * concurrency + tail_s * tail_count + solo_s
    return Waves(wave_count, concurrency, contended_full_s, tail_s + solo_s, busy_s, tail_count)
