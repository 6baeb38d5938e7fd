"""Searches for the defaults that save most over all observed jobs, and harm none of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice

import numpy as np

from simulator.hadoop.conf_values import Conf
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.parameter import ParameterKind, Settings
from simulator.modelling.batch import Array
from simulator.modelling.residual_gp import ASSUMED_NOISE
from tuner.cluster_defaults.inheritance import render_defaults
from tuner.cluster_defaults.job_impact import Impacts, ObservedJob
from tuner.cluster_defaults.unmodelled_jobs import UnmodelledJob
from tuner.engines.mapreduce.candidate_values import build_candidate_values
from tuner.search.coordinate_descent import run_coordinate_descent
from tuner.terminal.formatting import report_progress
from tuner.tuning.objective import Objective
from tuner.tuning.search_space import SearchSpace

DefaultsCheck = Callable[[Mapping[str, str]], str | None]  # returns a rejection reason, or None
JobWeights = dict[ObservedJob, float]  # the total runtime, in seconds, that each job represents

SAMPLE_SIZE = 100
_MAX_VALUES_PER_DIMENSION = 16  # each job adds sizes of its own
_MIN_SORT_MB = 64  # less suits small inputs, and makes larger ones spill many times
_COST_PER_CHANGE = 0.005  # as a share of the total; a smaller gain is not worth a setting's risk


def search_defaults(
    jobs: Sequence[ObservedJob],
    unmodelled_jobs: Sequence[UnmodelledJob],
    site_conf: Conf,
    objective: Objective,
    checks: Sequence[DefaultsCheck],
) -> dict[str, str]:
    """Return the best defaults that pass `checks` and suit every job; none if no job gains.

    The search uses a sample of `jobs`. Jobs that reject its result join the next search.
    """
    weights = {job: job.run_count * job.runtime_s for job in jobs}
    sample = _sample_jobs(weights)
    active_checks = list(checks)
    while True:
        evaluator = _DefaultsEvaluator(sample, site_conf, objective, active_checks)
        defaults = evaluator.render_candidate(run_coordinate_descent(evaluator))
        if not defaults:
            return {}
        if len(jobs) > SAMPLE_SIZE:
            report_progress(f"Checking {len(defaults)} key(s) on all {len(jobs):,} jobs")
        # The sample at most doubles, so it needs few rounds and seldom grows large.
        unsampled_jobs = (job for job in jobs if job not in sample)
        rejecting_jobs = _find_rejecting_jobs(unsampled_jobs, defaults, len(sample))
        rejecting_unmodelled_jobs = _find_rejecting_jobs(unmodelled_jobs, defaults, len(sample))
        if not rejecting_jobs and not rejecting_unmodelled_jobs:
            return defaults if _is_worthwhile(weights, defaults, objective) else {}
        sample |= dict.fromkeys(rejecting_jobs, 0.0)
        active_checks += [job.get_rejection_reason for job in rejecting_unmodelled_jobs]


class _DefaultsEvaluator:
    """The multi-job objective of coordinate descent. A candidate changes the site's settings."""

    def __init__(
        self,
        weights: JobWeights,
        site_conf: Conf,
        objective: Objective,
        checks: Sequence[DefaultsCheck],
    ) -> None:
        self._weights = weights
        self._site_conf = site_conf
        self._objective = objective
        self._checks = checks
        self._site_settings = get_effective_settings(site_conf)
        self.space = SearchSpace(
            _collect_candidate_values(weights), self._site_settings, self._is_allowed, PARAMETERS
        )

    def render_candidate(self, candidate: Array) -> dict[str, str]:
        return render_defaults(self.space.get_changes(candidate), self._site_conf)

    def compute_usable_costs(self, candidates: Array) -> Array:
        all_defaults = [self.render_candidate(candidate) for candidate in candidates]
        impacts = [job.predict_impacts(all_defaults) for job in self._weights]
        costs = _compute_costs(self._weights, impacts, self._objective)
        for index, candidate in enumerate(candidates):
            # A container that no job fills only throttles tasks, which costs unseen jobs more.
            is_throttle = self._enlarges_container(self.space.get_changes(candidate)) and not any(
                impact.uses_containers[index] for impact in impacts
            )
            if is_throttle or not self._passes_checks(all_defaults[index]):
                costs[index] = np.inf
        return np.asarray(costs + _COST_PER_CHANGE * np.count_nonzero(candidates, axis=1))

    def _enlarges_container(self, changes: Settings) -> bool:
        return any(
            PARAMETERS[name].kind == ParameterKind.CONTAINER_MEMORY
            and value > self._site_settings[name]
            for name, value in changes.items()
        )

    def _is_allowed(self, changes: Settings) -> bool:
        if changes.get("sort_mb", _MIN_SORT_MB) < _MIN_SORT_MB:
            return False
        if "master_memory_mb" in changes:  # an unseen job may have far more tasks
            return False
        if self._objective.kind == "cost" and self._enlarges_container(changes):
            return False
        return self._passes_checks(render_defaults(changes, self._site_conf))

    def _passes_checks(self, defaults: Mapping[str, str]) -> bool:
        return not any(check(defaults) for check in self._checks)


def _sample_jobs(weights: JobWeights) -> JobWeights:
    """Return a systematic sample, in which a job's probability is proportional to its weight."""
    if len(weights) <= SAMPLE_SIZE:
        return dict(weights)
    jobs = sorted(weights, key=lambda job: (job.runtime_s, job.run.name))
    cumulative_s = np.cumsum([weights[job] for job in jobs])
    step_s = cumulative_s[-1] / SAMPLE_SIZE
    draw_counts = Counter(np.searchsorted(cumulative_s, (np.arange(SAMPLE_SIZE) + 0.5) * step_s))
    return {jobs[index]: count * step_s for index, count in draw_counts.items()}


def _find_rejecting_jobs[Job: (ObservedJob, UnmodelledJob)](
    jobs: Iterable[Job], defaults: Mapping[str, str], max_count: int
) -> list[Job]:
    return list(islice((job for job in jobs if job.get_rejection_reason(defaults)), max_count))


def _is_worthwhile(weights: JobWeights, defaults: Mapping[str, str], objective: Objective) -> bool:
    """Return whether the total improves, and at least one job gains more than noise."""
    impacts = [job.predict_impact(defaults) for job in weights]
    best_ratio = min(
        (impact.runtime_ratios if objective.kind == "runtime" else impact.memory_ratios).item()
        for impact in impacts
    )
    total_cost = _compute_costs(weights, impacts, objective).item()
    return bool(best_ratio <= 1 - ASSUMED_NOISE and total_cost < 0)


def _collect_candidate_values(jobs: Iterable[ObservedJob]) -> dict[str, list[Settings]]:
    """Return the values that most of `jobs` would try, by dimension."""
    counts: dict[str, Counter[tuple[tuple[str, object], ...]]] = defaultdict(Counter)
    for job in jobs:
        for dimension, values in build_candidate_values([job.workload], job.cluster).items():
            counts[dimension].update(tuple(value.items()) for value in values)
    return {
        dimension: [dict(items) for items, _ in counter.most_common(_MAX_VALUES_PER_DIMENSION)]
        for dimension, counter in counts.items()
    }


def _compute_costs(weights: JobWeights, impacts: Sequence[Impacts], objective: Objective) -> Array:
    """Return the cost of each candidate over all jobs; infinite where any job rejects it."""
    runtimes_s = list(weights.values())
    memories_gb_s = [weight * job.memory_gb_s / job.runtime_s for job, weight in weights.items()]
    runtime_ratios = np.average([each.runtime_ratios for each in impacts], 0, runtimes_s)
    memory_ratios = np.average([each.memory_ratios for each in impacts], 0, memories_gb_s)
    reasons_by_candidate = zip(*(impact.rejection_reasons for impact in impacts), strict=True)
    is_usable = np.array([not any(reasons) for reasons in reasons_by_candidate])
    is_usable &= objective.is_within_limit(runtime_ratios, memory_ratios, sum(runtimes_s))
    costs = objective.compute_cost(runtime_ratios, memory_ratios, sum(runtimes_s))
    return np.asarray(np.where(is_usable, costs, np.inf))
