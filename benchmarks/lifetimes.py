"""How often the service slows a run, over the lifetimes of simulated jobs.

python -m benchmarks.lifetimes [--jobs 100] [--days 40]

Each job's input varies and grows, its runs are noisy, some meet a queue or a busy cluster, and once
its costs change permanently. Each setting also has an effect that the model does not know.
"""

import argparse
import os
import tempfile
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.simulated_runs import simulate_run
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.parameter import Settings
from simulator.mapreduce.model import Profile
from simulator.mapreduce.priors import RATE_NAMES
from simulator.mapreduce.workloads.synthetic import draw_command
from tests.support.simulated_service import SimulatedService
from tuner.engines.mapreduce.search import create_search_strategy
from tuner.store.records import JobStatus

MAX_TASK_COUNT = 1500  # larger jobs are drawn again, as their histories take long to generate
HIDDEN_EFFECT_STD = 0.02  # of each changed setting, on the log runtime
PERMISSION_SETS = ((), ("splits", "spills"), ("splits", "spills", "reducers", "shrink"))
DRIFTING_RATES = ("cpu_time_factor", "map_cpu", "reduce_cpu")
MAX_SLOWDOWN = 1.2
PURPOSE_SYMBOLS = {"baseline": ".", "trial": "t", "confirmation": "c", "best": "="}


class Outcome(NamedTuple):
    purpose: str
    runtime_ratio: float  # to an untuned run on the same day


def compute_hidden_effect(changes: Settings, seed: int) -> float:
    seeds = [zlib.crc32(f"{seed}{name}{value}".encode()) for name, value in changes.items()]
    return sum(np.random.default_rng(seed).normal(0, HIDDEN_EFFECT_STD) for seed in seeds)


def count_tasks(profile: Profile) -> float:
    settings = profile.workload.settings
    return profile.workload.input.compute_splits(settings)[1].sum() + settings["reduces"]


def simulate_lifetime(seed: int, day_count: int) -> list[Outcome]:
    rng = np.random.default_rng(seed)
    profiles, cluster = draw_command(rng)
    while sum(map(count_tasks, profiles)) > MAX_TASK_COUNT:
        profiles, cluster = draw_command(rng)
    with (
        tempfile.TemporaryDirectory() as directory,
        SimulatedService(Path(directory), cluster, create_search_strategy()) as service,
    ):
        os.environ["MRTUNE_HOME"] = f"{directory}/state"
        return run_days(service, profiles, cluster, rng, seed, day_count)


def run_days(
    service: SimulatedService,
    profiles: list[Profile],
    cluster: Cluster,
    rng: np.random.Generator,
    seed: int,
    day_count: int,
) -> list[Outcome]:
    noise, spread, growth = rng.uniform((0.02, 0.02, 0), (0.08, 0.2, np.log(2) / day_count))
    drift_day = rng.integers(day_count // 3, day_count)
    drift = rng.normal(0, 0.5, len(RATE_NAMES))
    drift[~np.isin(RATE_NAMES, DRIFTING_RATES)] = 0
    outcomes = []
    for day in range(day_count):
        stamp = service.launch(allow=PERMISSION_SETS[seed % len(PERMISSION_SETS)])
        if day == drift_day:
            profiles = [replace(p, log_parameters=p.log_parameters + drift) for p in profiles]
        input_factor = np.exp(growth * day + rng.normal(0, spread))
        stages = [p.scale_input(p.workload.input.total_bytes * input_factor) for p in profiles]
        slowdown = np.exp(rng.normal(0, noise))
        untuned_s = sum(simulate_run(p, cluster, {}, slowdown=slowdown).runtime_s for p in stages)
        queued_s, starved_s = untuned_s * rng.exponential(0.5, 2) * (rng.random(2) < 0.1)
        runs = []
        for profile in stages:
            runs.append(
                simulate_run(
                    profile,
                    cluster,
                    stamp.proposal.render_settings(profile.workload.conf),
                    submit_ms=runs[-1].finish_ms if runs else service.clock.cluster_time_ms,
                    slowdown=slowdown * np.exp(compute_hidden_effect(stamp.proposal.changes, seed)),
                    queued_s=0 if runs else queued_s,
                    starved_s=0 if runs else starved_s,
                )
            )
        service.finish(stamp, runs)
        if service.job.status is JobStatus.ERROR:
            raise SystemExit(service.job.reason)
        runtime_s = sum(run.runtime_s for run in runs) - queued_s - starved_s
        outcomes.append(Outcome(str(stamp.proposal.purpose), runtime_s / untuned_s))
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.lifetimes", description=__doc__)
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--days", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    outcomes = []
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.jobs):
        lifetime = simulate_lifetime(seed, arguments.days)
        outcomes += lifetime
        ratios = np.array([outcome.runtime_ratio for outcome in lifetime])
        symbols = "".join(PURPOSE_SYMBOLS[outcome.purpose] for outcome in lifetime)
        print(
            f"{seed:3} {symbols} mean {ratios.mean():.3f} worst {ratios.max():.2f} "
            f"slowed {(ratios > MAX_SLOWDOWN).sum()}",
            flush=True,
        )
    ratios = np.array([outcome.runtime_ratio for outcome in outcomes])
    is_slow = ratios > MAX_SLOWDOWN
    is_trial = [outcome.purpose == "trial" for outcome in outcomes]
    print(f"Simulated: {len(outcomes):,} runs, {dict(Counter(o.purpose for o in outcomes))}")
    print(f"Slowed by over 20%: {is_slow.mean():.2%}; of trials {is_slow[is_trial].mean():.2%}")
    print(f"The mean run took {ratios.mean() - 1:+.1%}, and the worst {ratios.max() - 1:+.1%}")


if __name__ == "__main__":
    main()
