"""MapReduce behind the engine interface, whose docstrings are in tuner/tuning/engine.py."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from connectors.history.mapreduce.poller import HistoryPoller
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.failures import Failure, FailureCause, Role
from simulator.hadoop.mapreduce import effective_settings, front_ends, keys
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.mapreduce.peak_memory import get_peak_memory
from simulator.hadoop.mapreduce.records import JobRun
from simulator.hadoop.parameter import Parameter, Settings
from simulator.mapreduce.calibration import cluster_inference, fitting
from simulator.mapreduce.calibration.workload_extraction import get_input_bytes
from simulator.mapreduce.model import Profile
from tuner.advice.recommendation import recommend_with_details
from tuner.advice.run_groups import RunGroup, get_code_signature, get_group_key
from tuner.engines.mapreduce import contention, diagnostics, explanations, run_details, search
from tuner.engines.mapreduce.safety import (
    constraints,
    failure_causes,
    locked_parameters,
    output_rules,
)
from tuner.tuning.application_summary import ApplicationSummary
from tuner.tuning.engine import Advice, Engine
from tuner.tuning.objective import Objective
from tuner.tuning.safety.guard import Guard, Ranges
from tuner.tuning.safety.locks import Lock, LockReason
from tuner.wrapper.launch_metadata import compute_digest

_SERVER_LOCK = Lock(
    LockReason.UNKNOWN_VALUE, "the JVM options are a server's, which `run` cannot see"
)


class MapReduceEngine:
    name = JobRun.engine
    yarn_application_type = "MAPREDUCE"
    metadata_key = keys.LAUNCH_METADATA
    parameters: Mapping[str, Parameter] = PARAMETERS

    create_poller = staticmethod(HistoryPoller)
    deserialize_run = staticmethod(JobRun.from_json)
    get_owner = staticmethod(front_ends.get_owner)
    get_skip_reason = staticmethod(front_ends.get_skip_reason)
    measure_load = staticmethod(contention.measure_load)
    describe_run = staticmethod(run_details.describe_run)
    diagnose_run = staticmethod(diagnostics.find_measured_problems)

    get_effective_settings = staticmethod(effective_settings.get_effective_settings)
    render_settings = staticmethod(effective_settings.render_settings)
    pin_changes = staticmethod(effective_settings.pin_settings)
    group_locked_keys = staticmethod(locked_parameters.group_locked_keys)
    get_suspect_parameters = staticmethod(failure_causes.get_suspect_parameters)
    has_same_input = staticmethod(output_rules.has_same_input)
    get_verifiable_permissions = staticmethod(output_rules.get_verifiable_permissions)
    may_change_files = staticmethod(output_rules.may_change_files)
    find_output_suspects = staticmethod(output_rules.find_output_suspects)

    infer_cluster = staticmethod(cluster_inference.infer_cluster)
    fit_model = staticmethod(fitting.fit_profile)
    create_search_strategy = staticmethod(search.create_search_strategy)
    explain_candidate = staticmethod(explanations.explain_candidate)

    def summarize_run(self, run: JobRun, changes: Settings) -> ApplicationSummary:
        settings = effective_settings.get_effective_settings(run.conf)
        return ApplicationSummary(
            id=run.job_id,
            engine=self.name,
            name=run.name,
            code_digest=compute_digest(*get_code_signature(run)),
            complete=run.complete,
            submit_ms=run.submit_ms,
            finish_ms=run.finish_ms or run.submit_ms,
            runtime_s=run.runtime_s,
            queued_s=run.queued_s,
            memory_gb_s=cluster_inference.compute_memory_gb_s(run),
            input_bytes=get_input_bytes(run),
            task_count=(run.maps or 0) + (run.reduces or 0),
            settings_applied=changes.items() <= settings.items(),
            failure_counts=tuple(Counter(run.list_failures()).items()),
            peak_memory_mb=_get_peak_memory_mb(run, settings),
        )

    def get_group_id(self, run: JobRun) -> str:
        return compute_digest(*get_group_key(run))

    def get_timeout_failure(self) -> Failure:
        return Failure(Role.MAP, FailureCause.TIMEOUT)

    def find_server_locks(self, runs: Sequence[JobRun]) -> dict[str, Lock]:
        if not any(keys.LAUNCH_METADATA in run.pinned for run in runs):  # as through beeline
            return {}
        # A container's size goes with a heap flag, which keeps the heap from following it.
        return {
            name: _SERVER_LOCK
            for name, parameter in PARAMETERS.items()
            if parameter.flag or parameter.is_memory_size
        }

    def has_tunable_work(self, run: JobRun) -> bool:
        return bool(run.maps)

    def build_guard(
        self,
        models: Sequence[Profile],
        cluster: Cluster,
        allow: Collection[str] = (),
        locks: Mapping[str, Lock] | None = None,
        ranges: Ranges | None = None,
        tried: Sequence[Settings] = (),
    ) -> Guard[Any]:
        workloads = [model.workload for model in models]
        return constraints.build_guard(workloads, cluster, allow, locks, ranges, tried)

    def recommend_settings(
        self,
        runs: Sequence[JobRun],
        totals: tuple[float, float],
        cluster: Cluster,
        objective: Objective,
    ) -> Advice:
        job = RunGroup()
        for run in runs:
            job.add(run)
        job.runtime_s, job.memory_gb_s = totals
        advice = recommend_with_details(
            job, cluster, cluster, objective, self.create_search_strategy()
        )
        return Advice(
            settings=dict(advice.settings),
            required_permissions=advice.required_permissions,
            reasons=list(advice.reasons),
            locked_keys={
                reason: list(locked_keys)
                for reason, locked_keys in {**advice.unpermitted_keys, **advice.locked_keys}.items()
            },
            baseline_runtime_s=advice.baseline_runtime_s,
            baseline_memory_gb_s=advice.baseline_memory_gb_s,
            predicted_runtime_s=advice.predicted_runtime_s,
            predicted_memory_gb_s=advice.predicted_memory_gb_s,
            saving_s=advice.saving_s,
            saving_gb_s=advice.saving_gb_s,
            model=self.fit_model(job.comparable_runs, cluster),
        )


def _get_peak_memory_mb(run: JobRun, settings: Settings) -> dict[str, float]:
    """Return the tasks' true peaks. A role that has none is taken to have used all that it had."""
    peaks = {}
    for role in {attempt.kind for attempt in run.attempts}:
        container, heap = f"{role}_memory_mb", f"{role}_heap_mb"
        peak = get_peak_memory(run, role)
        peaks[container] = float(peak.physical_mb if peak else settings[container])
        peaks[heap] = float(peak.heap_mb if peak else settings[heap])
    return peaks


ENGINE: Engine[JobRun, Profile] = MapReduceEngine()
