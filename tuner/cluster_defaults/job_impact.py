"""Simulates what new defaults would do to one observed job."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simulator.errors import HistoryError
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.conf_values import Conf
from simulator.hadoop.jvm import JvmFlag
from simulator.hadoop.mapreduce.parameters import PARAMETERS, TASK_ROLES
from simulator.hadoop.parameter import Settings
from simulator.mapreduce.calibration.fitting import fit_profile
from simulator.mapreduce.dataflow.job_flow import Dataflow
from simulator.mapreduce.risk import FailureRisk
from simulator.mapreduce.settings_batch import build_batch
from simulator.modelling.batch import Array
from simulator.modelling.residual_gp import ASSUMED_NOISE
from tuner.advice.run_groups import RunGroup
from tuner.cluster_defaults.constraints import MEMORY_PARAMETERS
from tuner.cluster_defaults.inheritance import DefaultsInheritance, diff_settings
from tuner.cluster_defaults.job_variants import JobVariant
from tuner.engines.mapreduce.safety.constraints import INPUT_GROWTH, build_guard
from tuner.tuning.objective import Objective


class Impacts(NamedTuple):
    """One entry for each candidate set of defaults. Ratios are to the current defaults."""

    runtime_ratios: Array
    memory_ratios: Array
    rejection_reasons: list[str | None]
    uses_containers: Array  # False where a container grows beyond what the job's tasks use


class ObservedJob:
    """A model of `variant` under the current defaults, `site_conf`.

    Raises HistoryError if the variant cannot be modelled.
    """

    def __init__(
        self,
        variant: JobVariant,
        get_cluster: Callable[[RunGroup], Cluster],
        site_conf: Conf,
        allow: Collection[str],
    ) -> None:
        if not variant.runs.succeeded:
            raise HistoryError("it has no run that succeeded")
        if not variant.runs.latest.conf:
            raise HistoryError("its configuration is missing")
        # A run under the current defaults is a better baseline than a trial of a tuning.
        runs = sorted(
            variant.representative_runs,
            key=lambda run: len(DefaultsInheritance(run, site_conf).drift),
        )
        self.run = runs[0]
        self.run_count = variant.runs.count
        self.cluster = get_cluster(replace(variant.runs, succeeded=runs))
        self._inheritance = DefaultsInheritance(self.run, site_conf)
        self._current_settings = self._inheritance.current_settings
        self._profile = fit_profile(runs, self.cluster)
        self._noise = min(self._profile.residual.noise, ASSUMED_NOISE)

        # A key that the job sets is no lock here: its default does not reach the job.
        self.workload = replace(self._profile.workload, pinned={})
        self._guard = build_guard([self.workload], self.cluster, allow)
        for failure in variant.failures:
            self._guard.exclusions.add({}, failure)
        # The guard locks a compiler flag that is already set, which may be the site's own.
        self._lock_details = {
            name: lock.detail
            for name, lock in self._guard.locks.items()
            if PARAMETERS[name].flag != JvmFlag.C1_ONLY
        }
        # The settings on top of which the guard checks a change.
        self._guarded_settings: Settings = self._current_settings
        if not self._guard.check_safety(self._compute_dataflows([self._current_settings]))[0]:
            self._guarded_settings = self.workload.settings
            detail = "it ran under other defaults, so its memory use now is unknown"
            self._lock_details |= dict.fromkeys(MEMORY_PARAMETERS, detail)

        current = self._profile.predict(self.cluster, build_batch([self._current_settings]))
        self.runtime_s = current.runtime_s.item()
        self.memory_gb_s = current.memory_gb_s.item()
        self._cached_defaults: Mapping[str, str] = {}
        self._cached_impact = Impacts(np.ones(1), np.ones(1), [None], np.ones(1, dtype=bool))

    def predict_impact(self, defaults: Mapping[str, str]) -> Impacts:
        """Return `predict_impacts` for one candidate. It is cached, for checking and reporting."""
        if defaults != self._cached_defaults:
            self._cached_impact = self.predict_impacts([defaults])
            self._cached_defaults = defaults
        return self._cached_impact

    def predict_impacts(self, candidates: Sequence[Mapping[str, str]]) -> Impacts:
        all_changes = [self._inheritance.compute_changes(defaults) for defaults in candidates]
        batch = build_batch([{**self._current_settings, **changes} for changes in all_changes])
        prediction = self._profile.predict(self.cluster, batch)
        runtime_ratios = prediction.runtime_s / self.runtime_s
        memory_ratios = prediction.memory_gb_s / self.memory_gb_s
        is_memory_acceptable = Objective().is_within_limit(
            runtime_ratios, memory_ratios, self.runtime_s
        )

        flows = self._compute_dataflows(
            [{**self._guarded_settings, **changes} for changes in all_changes]
        )
        is_safe = self._guard.check_safety(flows)
        # Where the run differs from the current defaults, it may have been tuned, and be so again.
        recorded = self.workload.settings
        if tuned_settings := diff_settings(self._current_settings, recorded):
            rows = [{**recorded, **changes, **tuned_settings} for changes in all_changes]
            is_safe &= self._guard.check_safety(self._compute_dataflows(rows))

        reasons = []
        for index, (defaults, changes) in enumerate(zip(candidates, all_changes, strict=True)):
            reason = self._inheritance.get_jvm_rejection_reason(defaults) or self._get_lock(changes)
            if reason is None and changes:
                if not is_safe[index]:
                    reason = "it could fail"
                elif runtime_ratios[index] > 1 + self._noise:
                    reason = f"it would take {runtime_ratios[index] - 1:.0%} longer"
                elif not is_memory_acceptable[index]:
                    reason = f"it would hold {memory_ratios[index] - 1:.0%} more memory"
            reasons.append(reason)
        uses_containers = self._guard.constraints.check_scalability(flows)
        return Impacts(runtime_ratios, memory_ratios, reasons, uses_containers)

    def get_rejection_reason(self, defaults: Mapping[str, str]) -> str | None:
        """Return why `defaults` do not suit this job, with each limit that they put at risk."""
        (reason,) = self.predict_impact(defaults).rejection_reasons
        if reason is None:
            return None
        changes = self._inheritance.compute_changes(defaults)
        (flow,) = self._compute_dataflows([{**self._guarded_settings, **changes}])
        risks = FailureRisk(self.workload, self.cluster, INPUT_GROWTH).estimate_violations(flow)
        descriptions = [violation.description for violation, risk in risks.items() if risk]
        for role in TASK_ROLES:
            shrinks = any(
                changes.get(name, math.inf) < self.workload.settings[name]
                for name in (f"{role}_memory_mb", f"{role}_heap_mb")
            )
            if shrinks and not self.workload.peaks[role].is_true_peak:
                descriptions.append(f"its history has no true memory peak for its {role} tasks")
        return "; ".join([reason, *descriptions])

    def _compute_dataflows(self, rows: Sequence[Settings]) -> Sequence[Dataflow]:
        return self._guard.compute_dataflows(build_batch(rows))

    def _get_lock(self, changes: Settings) -> str | None:
        """Return the first locked key that `changes` set to a value that the job has not run."""
        for name in diff_settings(self.workload.settings, changes):
            if name in self._lock_details:
                return f"{PARAMETERS[name].key}: {self._lock_details[name]}"
        return None
