"""The whole loop against a world that differs from its simulator. Both are simulated.

python -m benchmarks.wrong_rates [COMMANDS]

Each of the world's rates differs from the prior by up to 50%, and each run's time has 10% noise.
The loop sees only the runs' histories.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from benchmarks.simulated_runs import simulate_run
from simulator.hadoop.cluster import Cluster
from simulator.mapreduce.model import Profile
from simulator.mapreduce.priors import PRIORS, RATE_NAMES, get_log_priors
from simulator.mapreduce.settings_batch import build_batch
from simulator.mapreduce.workloads.synthetic import draw_command
from tests.support.trials import build_trial
from tuner.advice.recommendation import find_best_candidate
from tuner.engines.mapreduce.engine import ENGINE
from tuner.search.pretraining import BENCHMARK_STREAM
from tuner.terminal.formatting import format_table
from tuner.tuning.evaluator import CandidateEvaluator
from tuner.tuning.loop import TuningLoop
from tuner.tuning.objective import Objective
from tuner.tuning.state import TuningState

RUN_COUNT = 6
NOISE = 0.1
NEAR_BEST_RATIO = 1.05
OBJECTIVE = Objective(frozenset({"splits", "spills"}))
IS_JOB_RATE = np.isin(RATE_NAMES, ["map_cpu", "map_wait", "reduce_cpu", "reduce_wait"])
IS_RATIO = np.array([name.startswith(("g1", "parallel", "c1", "usable")) for name in RATE_NAMES])


def draw_world(rng: np.random.Generator) -> tuple[list[Profile], Cluster]:
    """Return a command with wrong rates. Of a ratio, such as G1's speed, the effect is wrong."""
    profiles, cluster = draw_command(rng)
    log_priors = get_log_priors(PRIORS)[0]
    errors = rng.uniform(0.5, 1.5, len(RATE_NAMES))
    logs = np.where(IS_RATIO, log_priors * errors, log_priors + np.log(errors))
    return [
        replace(profile, log_parameters=np.where(IS_JOB_RATE, profile.log_parameters, logs))
        for profile in profiles
    ], cluster


def find_advised_changes(evaluator: CandidateEvaluator) -> dict:
    return evaluator.space.get_changes(find_best_candidate(evaluator))


def run_tuning(
    profiles: Sequence[Profile], cluster: Cluster, rng: np.random.Generator
) -> tuple[dict, TuningState]:
    """Return the changes advised after the first run, and the state at the end of the tuning."""
    loop = TuningLoop(lambda queue: cluster, OBJECTIVE)
    advised = {}
    for index in range(RUN_COUNT):
        if not (proposal := loop.propose_settings(RUN_COUNT - index)):
            break
        settings = loop.get_state().render_settings(proposal) if proposal.changes else {}
        slowdown = rng.lognormal(0, NOISE)
        runs = [simulate_run(profile, cluster, settings, slowdown=slowdown) for profile in profiles]
        loop.record_trial(build_trial(runs, proposal))
        if index == 0:
            advised = find_advised_changes(loop.get_state().evaluator)
    return advised, loop.get_state()


def compute_true_ratios(number: int) -> list[float]:
    """Return the runtime of the baseline, the advice and the tuning, over the best possible."""
    rng = np.random.default_rng([BENCHMARK_STREAM, number])
    profiles, cluster = draw_world(rng)
    advised, state = run_tuning(profiles, cluster, rng)
    best = state.confirmed_best
    tuned = state.space.get_changes(best.candidate) if best else {}
    guard = ENGINE.build_guard(profiles, cluster, OBJECTIVE.allow)
    optimal = find_advised_changes(CandidateEvaluator(profiles, guard, OBJECTIVE))
    *runtimes_s, optimal_s = (
        sum(profile.predict(cluster, build_batch([changes])).runtime_s[0] for profile in profiles)
        for changes in ({}, advised, tuned, optimal)
    )
    return [runtime_s / optimal_s for runtime_s in runtimes_s]


def main() -> None:
    command_count = int(sys.argv[1]) if sys.argv[1:] else 200
    results = np.array([compute_true_ratios(number) for number in range(command_count)])
    rows = []
    for name, ratios in zip(("baseline", "one run", f"{RUN_COUNT} runs"), results.T, strict=True):
        near_best = stats.binomtest(int((ratios <= NEAR_BEST_RATIO).sum()), len(ratios))
        log_interval = stats.ttest_1samp(np.log(ratios), 0).confidence_interval()
        rows.append(
            (
                name,
                f"{np.median(ratios) - 1:.1%}",
                "{:.1%} ({:.1%}-{:.1%})".format(*np.expm1([np.log(ratios).mean(), *log_interval])),
                "{:.0%} ({:.0%}-{:.0%})".format(near_best.statistic, *near_best.proportion_ci()),
                int((ratios > 1.001 * results[:, 0]).sum()),
            )
        )
    print(f"Simulated, on {command_count} commands: true runtime over the best, with 95% intervals")
    header = ("Settings from", "Median", "Geometric mean", "Within 5%", "Made slower")
    print(format_table(header, rows))


if __name__ == "__main__":
    main()
