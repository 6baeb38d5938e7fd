"""Recommends settings for a job from its history alone, with no new run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from simulator.errors import HistoryError
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.failures import extract_failures
from simulator.hadoop.mapreduce.effective_settings import render_settings, write_settings
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.mapreduce.records import COMMAND_LINE
from simulator.hadoop.parameter import Settings
from simulator.hadoop.permissions import PERMISSIONS, Permission
from simulator.mapreduce.bottlenecks import find_bottlenecks
from simulator.mapreduce.calibration.cluster_inference import compute_memory_gb_s
from simulator.mapreduce.calibration.fitting import fit_profile
from simulator.mapreduce.dataflow.job_flow import compute_dataflow
from simulator.mapreduce.model import Profile, compute_range_80
from simulator.mapreduce.risk import FailureRisk
from simulator.modelling.batch import Array
from simulator.modelling.residual_gp import ASSUMED_NOISE
from tuner.advice.locked_gains import describe_locked_change, find_locked_gains
from tuner.advice.results import (
    MIN_MEMORY_GAIN,
    MIN_TIME_GAIN,
    BaselineSource,
    DetailedRecommendation,
    PermissionGain,
    Recommendation,
)
from tuner.advice.run_groups import RunGroup
from tuner.engines.mapreduce.diagnostics import diagnose_job
from tuner.engines.mapreduce.diagnostics.failures import require_complete
from tuner.engines.mapreduce.diagnostics.unsafe_settings import build_problem, find_oversized_heaps
from tuner.engines.mapreduce.explanations import explain_candidate
from tuner.engines.mapreduce.safety.combiner_safety import find_combiner_changes
from tuner.engines.mapreduce.safety.constraints import INPUT_GROWTH, build_guard
from tuner.engines.mapreduce.safety.container_sizing import group_unshrinkable_keys
from tuner.engines.mapreduce.safety.locked_parameters import group_locked_keys
from tuner.engines.mapreduce.search import create_search_strategy
from tuner.search.coordinate_descent import run_coordinate_descent
from tuner.tuning.descriptions.findings import Finding, FindingKind
from tuner.tuning.evaluator import CandidateEvaluator, CommandPrediction
from tuner.tuning.objective import Objective
from tuner.tuning.safety.locks import Lock, LockReason
from tuner.tuning.search_strategy import SearchStrategy

# Whoever edits a job's code can judge these too.
_CODE_OWNER_PERMISSIONS = (Permission.SPLITS, Permission.REDUCERS, Permission.COMBINE)
_OVERRIDE_LOCKS = (LockReason.SET_BY_JOB, LockReason.FINAL)


def find_best_candidate(
    evaluator: CandidateEvaluator, strategy: SearchStrategy | None = None
) -> Array:
    """Return the best candidate of `strategy`, or of the default search, without idle changes."""
    strategy = strategy or create_search_strategy()
    return evaluator.prune_candidate(strategy.find_candidates(evaluator)[0])


def recommend_settings(
    job: RunGroup, origin: Cluster, cluster: Cluster, objective: Objective, strategy: SearchStrategy
) -> Recommendation:
    """Return settings for `job`, which ran on `origin`, to run on `cluster`.

    Raises HistoryError if the job has no run that can be modelled, or cannot run on `cluster`.
    """
    return _Advisor(job, origin, cluster, objective, strategy).summarize()


def recommend_with_details(
    job: RunGroup, origin: Cluster, cluster: Cluster, objective: Objective, strategy: SearchStrategy
) -> DetailedRecommendation:
    """Return what `recommend_settings` does, with reasons and the gain of each permission."""
    return _Advisor(job, origin, cluster, objective, strategy).describe()


@dataclass(frozen=True)
class _Outcome:
    """Simulated runtime and memory-seconds, as ratios to the simulated baseline's."""

    time: float
    memory: float


class _Advisor:
    """Searches once, in its constructor, and reports on the result."""

    def __init__(
        self,
        job: RunGroup,
        origin: Cluster,
        cluster: Cluster,
        objective: Objective,
        strategy: SearchStrategy,
    ) -> None:
        self._job = job
        self._origin = origin
        self._cluster = cluster
        self._objective = objective
        self._profile = _fit_job(job, origin)
        workload = self._profile.workload
        if violations := FailureRisk(workload, cluster).find_certain_violations():
            problem = build_problem(violations[0], 1, workload.conf, cluster)
            raise HistoryError(
                f"{job.latest.job_id} cannot run on this cluster as it is: {problem.description}",
                problem.fix.text,
            )
        self._grown_profile = self._profile.scale_input(INPUT_GROWTH * workload.input.total_bytes)
        self._evaluator = self._build_evaluator(self._profile)
        best = find_best_candidate(self._evaluator, strategy)
        self._candidate, self._prediction = self._accept_if_worthwhile(self._evaluator, best)
        self._changes = self._evaluator.space.get_changes(self._candidate)
        self._settings = render_settings(self._changes, workload.conf)
        self._outcome = self._compare_with_baseline(self._prediction)

        # On the job's own cluster, simulated ratios are applied to the measured run.
        if cluster == origin:
            self._baseline_source = BaselineSource.MEASURED
            self._baseline_s = job.latest.runtime_s or 0
            self._baseline_gb_s = compute_memory_gb_s(job.latest)
        else:
            self._baseline_source = BaselineSource.SIMULATED
            self._baseline_s = round(self._evaluator.baseline.runtime_s.item(), 3)
            self._baseline_gb_s = self._evaluator.baseline.memory_gb_s.item()

    def summarize(self) -> Recommendation:
        job = self._job
        latest = job.latest
        missing_data = list(self._profile.workload.missing_data)
        if latest.submit_time_missing:
            missing_data.append("submit time")
        return Recommendation(
            job_id=latest.job_id,
            name=latest.name,
            user=latest.user,
            queue=latest.queue,
            run_count=job.count,
            settings=self._settings,
            required_permissions=self._find_required_permissions(),
            baseline_source=self._baseline_source,
            baseline_runtime_s=self._baseline_s,
            predicted_runtime_s=round(self._baseline_s * self._outcome.time, 3),
            baseline_memory_gb_s=round(self._baseline_gb_s, 1),
            predicted_memory_gb_s=round(self._baseline_gb_s * self._outcome.memory, 1),
            saving_s=round(job.runtime_s * (1 - self._outcome.time), 1),
            saving_gb_s=round(job.memory_gb_s * (1 - self._outcome.memory), 1),
            findings=[
                *self._find_locked_gains(),
                *diagnose_job(job, self._profile, self._origin, self._settings),
            ],
            deadline_s=self._objective.deadline_s,
            missing_data=missing_data,
        )

    def describe(self) -> DetailedRecommendation:
        evaluator = self._evaluator
        candidates = self._candidate[None]
        seconds_scale = self._baseline_s / evaluator.baseline.runtime_s.item()
        low_s, high_s = compute_range_80(
            self._prediction.runtime_s * seconds_scale, evaluator.estimate_uncertainty(candidates)
        )
        phases = evaluator.evaluate(candidates).stages[0].prediction
        permission_locks = self._select_locks(LockReason.NEEDS_PERMISSION)
        other_locks = self._select_locks(*set(LockReason) - {LockReason.NEEDS_PERMISSION})
        return DetailedRecommendation(
            **vars(self.summarize()),
            predicted_range_s=(round(low_s.item(), 1), round(high_s.item(), 1)),
            predicted_map_phase_s=round(phases.map_s.item() * seconds_scale, 3),
            predicted_reduce_phase_s=round(phases.reduce_s.item() * seconds_scale, 3),
            bottlenecks=find_bottlenecks(
                self._profile, self._cluster, compute_dataflow(self._profile.workload, {})
            ),
            failure_risk=self._estimate_failure_risk(),
            reasons=explain_candidate(evaluator, self._candidate, [self._job.latest]),
            permission_gains=self._estimate_permission_gains(),
            locked_keys=group_locked_keys(other_locks)
            | group_unshrinkable_keys(self._profile.workload, self._cluster.scheduler),
            unpermitted_keys=group_locked_keys(permission_locks),
        )

    def _build_evaluator(self, profile: Profile, *more_permissions: str) -> CandidateEvaluator:
        # Advice changes nothing by itself, so it grants `spills` and marks what needs it.
        permissions = self._objective.allow | {Permission.SPILLS, *more_permissions}
        guard = build_guard([profile.workload], self._cluster, permissions)
        for failure in set(extract_failures([*self._job.succeeded, *self._job.failed])):
            guard.exclusions.add({}, failure)
        return CandidateEvaluator([profile], guard, replace(self._objective, allow=permissions))

    def _compare_with_baseline(self, prediction: CommandPrediction) -> _Outcome:
        baseline = self._evaluator.baseline
        return _Outcome(
            time=(prediction.runtime_s / baseline.runtime_s).item(),
            memory=(prediction.memory_gb_s / baseline.memory_gb_s).item(),
        )

    def _accept_if_worthwhile(
        self, evaluator: CandidateEvaluator, candidate: Array
    ) -> tuple[Array, CommandPrediction]:
        """Return what is advised of `candidate`, with its prediction.

        That is the baseline if the gain is within noise.
        """
        candidate = self._revert_unscalable_changes(evaluator, candidate)
        prediction = evaluator.evaluate(candidate[None]).prediction
        outcome = self._compare_with_baseline(prediction)
        if self._is_worthwhile(1 - outcome.time, 1 - outcome.memory):
            return candidate, prediction
        return evaluator.space.origin, evaluator.baseline

    def _revert_unscalable_changes(self, evaluator: CandidateEvaluator, candidate: Array) -> Array:
        """Return `candidate` without the changes that would slow the job once its input grows."""
        baseline_s = evaluator.baseline.runtime_s.item()
        max_ratio = max(self._objective.get_max_runtime_ratio(baseline_s), 1) + ASSUMED_NOISE
        space = evaluator.space
        while candidate.any():
            _, reverted = evaluator.revert_each_dimension(candidate)
            batch = space.build_batch(np.vstack([space.origin, candidate, reverted]))
            runtimes_s = self._grown_profile.predict(self._cluster, batch).runtime_s
            if runtimes_s[1] <= max_ratio * runtimes_s[0]:
                break
            is_usable = np.isfinite(evaluator.compute_usable_costs(reverted))
            if not is_usable.any():
                return space.origin
            candidate = reverted[np.where(is_usable, runtimes_s[2:], np.inf).argmin()]
        return candidate

    def _is_worthwhile(self, time_gain: float, memory_gain: float) -> bool:
        """Return whether gains, as shares of the baseline, justify a change of settings."""
        deadline_s = self._objective.deadline_s
        baseline_s = self._evaluator.baseline.runtime_s.item()
        if deadline_s and baseline_s > deadline_s:
            return time_gain > 0
        if self._objective.is_runtime_first(baseline_s) and time_gain >= MIN_TIME_GAIN:
            return True
        return memory_gain >= MIN_MEMORY_GAIN and (time_gain >= 0 or deadline_s is not None)

    def _find_required_permissions(self) -> dict[str, str]:
        workload = self._profile.workload
        names = find_combiner_changes(self._changes, [workload])
        if not names or Permission.SPILLS in self._objective.allow:
            return {}
        keys = {PARAMETERS[name].key for name in names}
        # Hadoop 3 derives the heap from the container, so only the container's key may be written.
        derived = render_settings({name: self._changes[name] for name in names}, workload.conf)
        keys |= derived.keys()
        return {key: Permission.SPILLS.value for key in self._settings if key in keys}

    def _select_locks(self, *reasons: LockReason) -> dict[str, Lock]:
        locks = self._evaluator.guard.locks
        return {name: lock for name, lock in locks.items() if lock.reason in reasons}

    def _estimate_failure_risk(self) -> float:
        workload = self._profile.workload
        batch = self._evaluator.space.build_batch(self._candidate[None])
        conf = {**workload.conf, **self._settings}
        heaps = find_oversized_heaps(conf, self._cluster, workload.peaks, self._job.latest.uber)
        guard_risk = self._evaluator.guard.estimate_failure_risk(batch)
        return max([guard_risk, *(problem.risk for problem in heaps)])

    def _find_locked_gains(self) -> list[Finding]:
        locks = self._select_locks(*_OVERRIDE_LOCKS)
        locks.pop("maps_hint", None)  # submission always sets it
        if not locks:
            return []
        workload = self._profile.workload
        profile = replace(self._profile, workload=replace(workload, pinned={}))
        unlocked = self._build_evaluator(profile, *_CODE_OWNER_PERMISSIONS)
        findings = []
        for gain in find_locked_gains(unlocked, self._changes, locks, self._is_worthwhile):
            gain_s = round(self._baseline_s * gain.time_gain, 1)
            gain_gb_s = round(self._baseline_gb_s * gain.memory_gain, 1)
            gain_text = (
                f"would change the runtime by {-gain_s:+,.1f} s ({-gain.time_gain:+.0%}) and the "
                f"memory by {-gain_gb_s:+,.0f} GB-s ({-gain.memory_gain:+.0%}) (simulated)"
            )
            text = describe_locked_change(gain.changes, locks, workload, gain_text)
            settings = render_settings(gain.changes, {**workload.conf, **self._settings})
            findings.append(Finding(FindingKind.LOCKED_SETTING, text, settings, gain_s, gain_gb_s))
        return findings

    def _estimate_permission_gains(self) -> dict[str, PermissionGain]:
        locked_names = self._select_locks(LockReason.NEEDS_PERMISSION)
        missing_permissions = {PARAMETERS[name].permission for name in locked_names}
        gains = {}
        for permission in PERMISSIONS:
            if permission not in missing_permissions:
                continue
            evaluator = self._build_evaluator(self._profile, permission)
            if evaluator.space.dimensions == self._evaluator.space.dimensions:
                continue  # it offers this job no other values
            candidate, prediction = self._accept_if_worthwhile(
                evaluator, run_coordinate_descent(evaluator)
            )
            outcome = self._compare_with_baseline(prediction)
            gain_s = self._baseline_s * (self._outcome.time - outcome.time)
            gain_gb_s = self._baseline_gb_s * (self._outcome.memory - outcome.memory)
            gains[permission] = PermissionGain(
                gain_s=round(max(gain_s, 0), 1),
                gain_gb_s=round(max(gain_gb_s, 0), 1),
                settings=self._render_new_settings(evaluator.space.get_changes(candidate)),
            )
        return gains

    def _render_new_settings(self, changes: Settings) -> Mapping[str, str]:
        """Return those of `changes` whose parameters the recommendation was not allowed to set."""
        dimensions = self._evaluator.space.dimensions.values()
        searched = {name for options in dimensions for option in options for name in option}
        new_changes = {name: value for name, value in changes.items() if name not in searched}
        return write_settings(new_changes, self._profile.workload.conf)


def _fit_job(job: RunGroup, origin: Cluster) -> Profile:
    latest = job.latest
    require_complete(latest)
    profile = fit_profile(job.comparable_runs, origin)
    # Whoever takes the advice can edit the command line, so the keys that it sets are not locked.
    pinned = {key: source for key, source in latest.pinned.items() if source != COMMAND_LINE}
    return replace(profile, workload=replace(profile.workload, pinned=pinned))
