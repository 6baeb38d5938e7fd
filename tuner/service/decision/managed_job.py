"""Decides for a job that `run` launches: skip it, keep its settings, learn, or start again."""

import math
from collections import Counter
from dataclasses import replace
from itertools import takewhile

from simulator.errors import HistoryError
from simulator.hadoop.failures import describe_failures
from simulator.hadoop.parameter import ParameterKind
from simulator.units import DAY_MS
from tuner.service.config import PEAK_DAYS
from tuner.service.decision.context import DecisionContext
from tuner.service.decision.drift_detection import detect_drift
from tuner.service.decision.job_trials import JobTrials
from tuner.service.decision.savings import review_trial
from tuner.service.decision.trial_planner import (
    TrialFindings,
    TrialPlanner,
    set_baseline_pending_status,
)
from tuner.service.limits import MAX_STAGE_COUNT, MAX_TASK_COUNT
from tuner.store.job_repository import Decision, PendingJob
from tuner.store.job_state import JobState
from tuner.store.records import JobStatus
from tuner.store.runs.run_repository import RunRepository
from tuner.tuning.cluster_capacity import ClusterCapacity
from tuner.tuning.engine import get_engine
from tuner.tuning.policy import TuningPolicy, build_unattended_policy
from tuner.tuning.trial import Trial
from tuner.tuning.trial_history import TrialNote, is_retry_attributable
from tuner.wrapper.launch_metadata import Origin, compute_digest
from tuner.wrapper.proposal import Purpose, SettingsProposal

CLUSTER_CHANGED_REASON = "Its settings are withdrawn, because the cluster's capacity has changed."

_BEST_WITHDRAWN_REASON = (
    "Its confirmed settings are withdrawn, because they no longer pass the guard or no longer gain."
)
_MAX_LISTED_FAILURES = 20
_OPTIONAL_STAGE_REASON = (
    "It has no settings, because a stage occurs in only some of its runs, and they would not be "
    f"checked for it. It is learned again after {PEAK_DAYS} days without that stage."
)


def decide_managed_job(job: PendingJob, context: DecisionContext) -> Decision:
    return _ManagedJobController(job, context).decide()


class _ManagedJobController:
    def __init__(self, job: PendingJob, context: DecisionContext) -> None:
        self._job = job
        self._context = context
        self._state = replace(job.state)
        self._runs = RunRepository(context.database)
        self._trials = JobTrials(job.id, context)
        self._findings = TrialFindings()

    def decide(self) -> Decision:
        # What `tune` runs decides nothing until it is confirmed.
        decisive = [
            trial
            for trial in self._trials.finished
            if trial.start_ms >= self._state.since_ms
            if trial.origin is Origin.RUN or _is_confirmed_by_tune(trial)
        ]
        # A restart discards the run that caused it, but that run still gives the context.
        if not decisive and self._state.serial:
            decisive = [trial for trial in self._trials.finished if trial.origin is Origin.RUN]
        if decisive and self._end_suspension(decisive[-1]):
            self._update_state(decisive[-1])
            self._update_publication(decisive[-1])
        return self._build_decision()

    def _end_suspension(self, latest: Trial) -> bool:
        """Return False while the job is suspended, because no run has started since."""
        state = self._state
        if state.suspended_ms and not latest.needs_review:
            return False
        if latest.start_ms < state.suspended_ms <= self._context.now_ms:
            # This host's clock may be ahead of the cluster's, so the next run ends it in any case.
            state.suspended_ms = min(state.suspended_ms, latest.end_ms)
            return False
        state.suspended_ms = 0
        return True

    def _update_state(self, latest: Trial) -> None:
        if self._state.context not in ("", latest.context):
            self._restart("its code, its site files or its --allow changed", self._state.since_ms)
            self._state.stage_signature = []
        self._state.context = latest.context
        if reason := self._context.policy.get_exclusion_reason(self._job.user, self._job.queue):
            self._state.clear_settings().set_status(JobStatus.EXCLUDED, reason)
        elif skipped := self._trials.find_blocking_history(self._state, latest):
            reason = f"It has no settings, because one of its runs was not read: {skipped.reason}"
            self._state.clear_settings().set_status(JobStatus.ERROR, reason, needs_attention=True)
        elif reason := self._get_skip_reason(latest):
            self._state.clear_settings().set_status(JobStatus.NOT_TUNABLE, format_sentence(reason))
        else:
            self._adopt_tuned_settings()
            if self._update_stage_signature() and not self._withdraw_for_optional_stage(latest):
                self._keep_or_learn(latest)
        if latest.failed and not latest.changes:
            causes = describe_failures(latest.failures)
            reason = f"Its last run failed under its baseline settings: {causes}."
            self._state.trial = SettingsProposal()
            self._state.set_status(JobStatus.FAILING, reason, needs_attention=True)
        if latest.launch_note:
            reason = f"Its last run was unchanged: {latest.launch_note}."
            self._state.set_status(self._state.status, reason, needs_attention=True)

    def _update_publication(self, latest: Trial) -> None:
        state, previous = self._state, self._job.state
        if self._is_trial_pending(previous) and state.trial[:2] == previous.trial[:2]:
            state.trial_expires_ms = previous.trial_expires_ms
        elif state.trial.changes or not state.serial:  # `run` uses a trial once for each serial
            state.serial = compute_digest(self._job.id, self._context.now_ms, latest.id)
        failed_ids = [trial.id for trial in self._trials.finished if trial.exit_failed]
        state.failures_seen = failed_ids[-_MAX_LISTED_FAILURES:]
        state.last_launch = latest.id

    def _is_trial_pending(self, previous: JobState) -> bool:
        """Return whether the published trial is unused, or in use while other runs have ended."""
        if not previous.trial.changes or self._context.now_ms >= previous.trial_expires_ms:
            return False
        return not any(
            trial.needs_review and trial.changes == previous.trial.changes
            for trial in self._trials.finished
        )

    def _build_decision(self) -> Decision:
        curves = self._state.runtime_curves or self._job.state.runtime_curves
        notes = self._findings.notes | dict.fromkeys(
            self._trials.skipped, TrialNote.HISTORY_SKIPPED
        )
        reviews = {
            trial.id: review_trial(
                trial,
                notes.get(trial.id, ""),
                trial.id in self._findings.caused_failure_ids,
                curves,
            )
            for trial in self._trials.finished
            if trial.needs_review or trial.id in notes
        }
        evicted_ids = self._trials.find_evictable_ids(self._state)
        exclusions = self._findings.exclusions
        return Decision(self._state, reviews, self._trials.ended_ids, evicted_ids, exclusions)

    def _get_skip_reason(self, latest: Trial) -> str | None:
        """Return why the job is not tunable. Raise if it is too large, before it is loaded."""
        if any(len(trial.applications) > MAX_STAGE_COUNT for trial in self._trials.finished):
            raise HistoryError(f"a recent run started over {MAX_STAGE_COUNT} jobs")
        if sum(application.task_count for application in latest.applications) > MAX_TASK_COUNT:
            raise HistoryError(f"its jobs have over {MAX_TASK_COUNT:,} tasks together")
        for trial in self._runs.load_readable_trials([latest]):
            for run in trial.runs:
                if reason := get_engine(run.engine).get_skip_reason(run):
                    return reason
        return None

    def _adopt_tuned_settings(self) -> None:
        """Accept what `tune --name` has newly confirmed as evidence, with its stages."""
        state = self._state
        for trial in self._trials.list_current_trials(self._state):
            if trial.needs_review and _is_confirmed_by_tune(trial):
                if trial.changes not in state.handed_over:
                    state.handed_over = [*state.handed_over, trial.changes]
                state.verified = sorted({*state.verified, *trial.verified})
                state.stage_signature = trial.stage_signature
                state.converged = False

    def _restart(self, reason: str, since_ms: int) -> None:
        self._state = self._state.reset_learning(reason, since_ms)

    def _update_stage_signature(self) -> bool:
        """Learn the job's stages, or notice that they have changed. Return False if unknown."""
        successful = [
            trial for trial in self._trials.list_observed_trials(self._state) if trial.succeeded
        ]
        if not self._state.stage_signature:
            # A run is known to have ended only once a later one has started.
            ended = [trial for trial in successful if trial.end_ms < successful[-1].start_ms]
            if not ended or self._trials.has_unread_applications(ended[-1]):
                set_baseline_pending_status(self._state, min(len(successful), 1))
                return False
            self._state.stage_signature = ended[-1].stage_signature
        usual = self._state.stage_signature
        unusual = list(takewhile(lambda trial: trial.stage_signature != usual, successful[::-1]))
        if not unusual:
            return True
        latest = unusual[0].stage_signature
        if len(unusual) == 1 and Counter(latest) < Counter(usual):
            return True  # it ended early once, and the guard has checked each stage that ran
        repeats = list(takewhile(lambda trial: trial.stage_signature == latest, unusual))
        previous = self._state
        self._restart("its stages changed", repeats[-1].start_ms)
        self._state.stage_signature = latest
        self._state.previous_stage_signature = usual
        self._state.optional_stage_ms = previous.optional_stage_ms
        if latest == previous.previous_stage_signature and set(usual) - set(latest):
            self._state.optional_stage_ms = repeats[-1].start_ms
        return True

    def _withdraw_for_optional_stage(self, latest: Trial) -> bool:
        """Return whether a stage that came and went may recur, so that there are no settings."""
        since_ms = self._state.optional_stage_ms
        if not since_ms or latest.start_ms > since_ms + PEAK_DAYS * DAY_MS:
            return False
        self._state.clear_settings().set_status(JobStatus.ERROR, _OPTIONAL_STAGE_REASON)
        return True

    def _keep_or_learn(self, latest: Trial) -> None:
        cluster = self._context.get_cluster(self._job.queue)
        capacity = ClusterCapacity.from_cluster(cluster)
        if self._state.capacity and capacity.differs_from(self._state.capacity):
            if not latest.needs_review:  # the cluster may be back before the next run
                self._state.clear_settings().set_status(JobStatus.LEARNING, CLUSTER_CHANGED_REASON)
                return
            self._restart("the cluster changed", latest.end_ms)
        policy = self._build_policy(latest)
        if not self._can_skip_refit(policy, latest):
            self._state.converged = False
        elif drift := detect_drift(
            self._state, self._trials.list_counted_trials(self._state), self._runs, cluster
        ):
            self._restart(drift, latest.end_ms)
        if not self._state.converged:
            self._state.capacity = self._state.capacity or capacity
            self._plan_next_run(policy, latest)
        if self._state.converged:
            self._set_converged_status()
        previous, state = self._job.state, self._state
        is_restarted = (state.since_ms, state.context) != (previous.since_ms, previous.context)
        if previous.best.changes and not state.best.changes and not is_restarted:
            state.reason = f"{_BEST_WITHDRAWN_REASON} {state.reason}"

    def _build_policy(self, latest: Trial) -> TuningPolicy:
        since_ms = min(latest.end_ms, self._context.now_ms) - PEAK_DAYS * DAY_MS
        return replace(
            build_unattended_policy(self._context.policy.build_objective(latest.allow)),
            ranges=self._context.policy.ranges,
            peak_memory_mb=self._runs.read_peak_memory_mb(self._job.id, since_ms),
            peak_input_bytes=self._runs.read_peak_input_bytes(self._job.id, since_ms),
        )

    def _plan_next_run(self, policy: TuningPolicy, latest: Trial) -> None:
        state, counted = self._state, self._trials.list_counted_trials(self._state)
        planner = TrialPlanner(self._job, state, counted, self._context)
        objective = self._context.policy.build_objective([*latest.allow, *state.verified])
        planner.plan_next_run(objective, policy)
        self._findings = planner.findings
        if state.handed_over and not state.converged:
            # Nothing that `tune` confirmed holds under the daemon's policy and later runs.
            state.handed_over = []
            state.verified = []
            state.restart_reason = "the settings from `tune` did not pass the daemon's checks"
            self._plan_next_run(policy, latest)
            self._findings.exclusions += planner.findings.exclusions
            return
        state.decided_ms = latest.end_ms
        state.memory_floors = self._compute_memory_floors(policy, latest)
        if (
            state.trial.changes
            and latest.succeeded
            and self._trials.has_unread_applications(latest)
        ):
            state.trial = SettingsProposal()
            state.set_status(JobStatus.LEARNING, "A job of its last run is still to be read.")

    def _compute_memory_floors(self, policy: TuningPolicy, latest: Trial) -> dict[str, float]:
        if not latest.applications:
            return self._state.memory_floors
        return policy.compute_memory_floors(get_engine(latest.applications[0].engine).parameters)

    def _can_skip_refit(self, policy: TuningPolicy, latest: Trial) -> bool:
        """Return whether nothing has happened that needs the model to be fitted again."""
        state = self._state
        if not state.converged:
            return False
        best = state.best.changes
        for name, floor in self._compute_memory_floors(policy, latest).items():
            if floor > max(best.get(name, math.inf), state.memory_floors.get(name, 0)):
                return False
        if latest.applications and not self._fits_cluster(latest.applications[0].engine):
            return False
        return all(
            _ran_as_planned(trial) and trial.changes == best
            for trial in self._trials.list_counted_trials(self._state)
            if trial.changes and trial.needs_review
        )

    def _fits_cluster(self, engine_name: str) -> bool:
        parameters = get_engine(engine_name).parameters
        max_container_mb = self._context.get_cluster(self._job.queue).largest_container_mb
        return all(
            value <= max_container_mb
            for name, value in self._state.best.changes.items()
            if parameters[name].kind is ParameterKind.CONTAINER_MEMORY
        )

    def _set_converged_status(self) -> None:
        state = self._state
        applications = [
            app
            for trial in self._trials.list_counted_trials(self._state)
            for app in trial.applications
        ]
        if state.best.changes and state.handed_over:
            state.set_status(JobStatus.TUNED, "It runs with the settings that `tune` confirmed.")
        elif state.best.changes:
            reason = "It runs with the confirmed best settings; no gain is left to try."
            state.set_status(JobStatus.TUNED, reason)
        elif not all(application.settings_applied for application in applications):
            reason = "Its jobs' recorded configuration lacks the settings that were published."
            state.set_status(JobStatus.NOT_APPLIED, reason, needs_attention=True)
        else:
            reason = "No safe change beats its baseline settings by more than the noise."
            state.set_status(JobStatus.NO_GAIN, reason)


def format_sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def _is_confirmed_by_tune(trial: Trial) -> bool:
    """Return whether `trial` is a confirmation of `tune` that may be handed over.

    On this host `tune` flags the ones that it accepts. From another account the daemon sees only
    the history, and `run` reports a confirmation that `tune` rejected as a failed launch.
    """
    if trial.origin is not Origin.TUNE or trial.proposal.purpose != Purpose.CONFIRMATION:
        return False
    return trial.succeeded and (trial.is_accepted or not trial.tuning_context)


def _ran_as_planned(trial: Trial) -> bool:
    return (
        trial.succeeded
        and all(application.settings_applied for application in trial.applications)
        and not any(
            is_retry_attributable(get_engine(application.engine), failure, trial.changes)
            for application in trial.applications
            for failure in application.list_failures()
        )
    )
