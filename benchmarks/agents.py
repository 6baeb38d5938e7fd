"""The DQN against other searches, on commands and clusters that it never trained on. Simulated.

python -m benchmarks.agents [--commands N] [SEARCH...]

Each command has its own seed, and the intervals are 95% intervals over the commands. The reference
costs and the results of Optuna and SMAC3 are cached in the state directory, so that an interrupted
benchmark resumes. Delete `benchmarks.searches*` there after a change of the simulator or the guard.
"""

import argparse
import shelve
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import stats

from benchmarks import searches
from connectors.local.state_directory import ensure_state_directory
from simulator.modelling.batch import Array
from tuner.engines.mapreduce.search import AGENT_SPEC, create_search_strategy
from tuner.engines.mapreduce.training_problems import draw_problem
from tuner.search.coordinate_descent import run_coordinate_descent
from tuner.search.cross_entropy import CrossEntropySearch
from tuner.search.dqn import DqnSearch
from tuner.search.dqn_episode import SearchEpisode
from tuner.search.pretraining import BENCHMARK_STREAM
from tuner.search.q_network import initialize_network
from tuner.terminal.formatting import format_table
from tuner.tuning.evaluator import CandidateEvaluator, Evaluation

EVALUATION_BUDGET = 200
REFERENCE_SEARCH_COUNT = 5  # cross-entropy searches of 20,000 evaluations each
REFERENCE_EVALUATION_COUNT = 100_000
SMAC3_COMMAND_COUNT = 20
BOOTSTRAP_SAMPLE_COUNT = 2000


class SearchResult(NamedTuple):
    """One search on one command. Shares are of the reference search's gain."""

    found_98_percent: bool
    evaluations_to_95_percent: float  # infinite if it was not reached
    cpu_s_to_95_percent: float


class SearchFinishedError(Exception):
    """Stops a search that has spent its budget or reached the target cost."""


class CountingEvaluator(CandidateEvaluator):
    """Records the cost of each distinct candidate, and the CPU time at which it was evaluated."""

    def __init__(self, evaluator: CandidateEvaluator, budget: int, target_cost: float) -> None:
        vars(self).update(vars(evaluator))
        self._budget = budget
        self._target_cost = target_cost
        self._start_cpu_s = time.process_time()
        self.costs = {evaluator.space.origin.tobytes(): 0.0}
        self.cpu_times_s = [0.0]

    def evaluate(self, candidates: Array) -> Evaluation:
        evaluation = super().evaluate(candidates)
        cpu_s = time.process_time() - self._start_cpu_s
        for candidate, cost in zip(candidates, evaluation.usable_cost, strict=True):
            if candidate.tobytes() not in self.costs:
                self.costs[candidate.tobytes()] = cost
                self.cpu_times_s.append(cpu_s)
        if len(self.costs) >= self._budget or evaluation.usable_cost.min() <= self._target_cost:
            raise SearchFinishedError
        return evaluation


def find_reference_cost(evaluator: CandidateEvaluator, rng: np.random.Generator) -> float:
    """Return the lowest cost of coordinate descent, and of cross-entropy search then descent."""
    space = evaluator.space
    best_cost = evaluator.evaluate(run_coordinate_descent(evaluator)[None]).cost[0]
    for _ in range(REFERENCE_SEARCH_COUNT):
        search = CrossEntropySearch(seed=searches.draw_seed(rng), stops_at_convergence=False)
        candidate = search.find_candidates(evaluator)[0]
        cost = evaluator.compute_usable_costs(candidate[None])[0]
        while True:
            neighbors = space.get_neighbours(candidate)
            neighbor_costs = evaluator.compute_usable_costs(neighbors)
            if neighbor_costs.min() >= cost:
                break
            candidate = neighbors[neighbor_costs.argmin()]
            cost = neighbor_costs.min()
        best_cost = min(best_cost, cost)
    return float(best_cost)


def run_untrained_dqn(evaluator: CandidateEvaluator, rng: np.random.Generator) -> None:
    layout = SearchEpisode(AGENT_SPEC, evaluator, evaluator.space.origin[None]).compute_layout()
    network = initialize_network(layout, searches.draw_seed(rng))
    DqnSearch(AGENT_SPEC, network).find_candidates(evaluator)


SEARCHES: dict[str, Callable[[CandidateEvaluator, np.random.Generator], object]] = {
    "dqn": lambda evaluator, _: DqnSearch(AGENT_SPEC).find_candidates(evaluator),
    # The search of `tune` and `advise`, and the only one that may exceed EVALUATION_BUDGET.
    "hybrid": lambda evaluator, _: create_search_strategy().find_candidates(evaluator),
    "dqn-untrained": run_untrained_dqn,
    "random": searches.run_random_search,
    "descent": searches.run_descent_with_restarts,
    "cross-entropy": searches.run_small_cross_entropy,
    "optuna": searches.run_tpe,
    "smac3": searches.run_smac3,
}
CACHED_SEARCHES = ("optuna", "smac3")  # The others take a fraction of a second on a command.


def measure_search(
    name: str, evaluator: CandidateEvaluator, reference_cost: float, seed: int
) -> SearchResult:
    budget = REFERENCE_EVALUATION_COUNT if name == "hybrid" else EVALUATION_BUDGET
    counter = CountingEvaluator(evaluator, budget, 0.98 * reference_cost)
    with suppress(SearchFinishedError):
        SEARCHES[name](counter, np.random.default_rng(seed))
    costs = np.array(list(counter.costs.values())[:budget])
    indices = np.flatnonzero(costs <= 0.95 * reference_cost)
    if not len(indices):
        return SearchResult(False, np.inf, np.inf)
    found_98_percent = costs.min() <= 0.98 * reference_cost
    return SearchResult(found_98_percent, indices[0] + 1, counter.cpu_times_s[indices[0]])


def measure_command(name: str, command_index: int, cache: shelve.Shelf) -> tuple:
    """Return the `SearchResult` of the search `name` on one command, as a plain tuple."""
    rng = np.random.default_rng([BENCHMARK_STREAM, command_index])
    evaluator = draw_problem(rng)
    reference_key = f"reference {command_index}"
    if reference_key not in cache:
        cache[reference_key] = find_reference_cost(evaluator, rng)
    key = f"{name} {command_index}"
    if key not in cache or name not in CACHED_SEARCHES:
        cache[key] = tuple(measure_search(name, evaluator, cache[reference_key], command_index))
    return cache[key]


def format_evaluation_count(count: float) -> str:
    return f"{count:.0f}" if np.isfinite(count) else f">{EVALUATION_BUDGET}"


def summarize_results(results: list[tuple]) -> tuple:
    """Return the cells of one search's row, after its name."""
    found_98_percent, evaluation_counts, cpu_times_s = np.array(results).T
    share_interval = stats.binomtest(int(found_98_percent.sum()), len(results)).proportion_ci()
    rng = np.random.default_rng(0)
    resamples = rng.choice(evaluation_counts, (BOOTSTRAP_SAMPLE_COUNT, len(results)))
    bounds = np.quantile(np.median(resamples, axis=1), [0.025, 0.975], method="nearest")
    median, low, high = map(format_evaluation_count, (np.median(evaluation_counts), *bounds))
    median_cpu_s = np.median(cpu_times_s)
    return (
        len(results),
        f"{found_98_percent.mean():.0%} ({share_interval.low:.0%}-{share_interval.high:.0%})",
        f"{np.isfinite(evaluation_counts).mean():.0%}",
        f"{median} ({low}-{high})",
        f"{median_cpu_s:.2f}" if np.isfinite(median_cpu_s) else "-",
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.agents", description=__doc__)
    parser.add_argument("searches", nargs="*", choices=SEARCHES)
    parser.add_argument("--commands", type=int, default=200)
    arguments = parser.parse_args()
    rows = []
    with shelve.open(ensure_state_directory() / "benchmarks.searches") as cache:
        for name in arguments.searches or SEARCHES:
            command_count = arguments.commands
            if name == "smac3":
                command_count = min(command_count, SMAC3_COMMAND_COUNT)
            results = [measure_command(name, index, cache) for index in range(command_count)]
            rows.append((name, *summarize_results(results)))
    print(
        f"Simulated. The shares of commands on which {EVALUATION_BUDGET} evaluations (for hybrid, "
        f"all of its own)\nfind 98% and 95% of the gain of {REFERENCE_EVALUATION_COUNT:,}, and the "
        "median evaluations and CPU seconds to 95%."
    )
    print(format_table(("Search", "Commands", "98%", "95%", "Evaluations", "Seconds"), rows))


if __name__ == "__main__":
    main()
