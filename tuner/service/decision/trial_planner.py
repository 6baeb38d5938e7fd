"""One step of the loop for a job in production: what has been confirmed, and what runs next."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median

from simulator.hadoop.failures import FailureCause
from simulator.units import DAY_MS
from tuner.service.decision.contention import find_contended_runs
from tuner.service.decision.context import DecisionContext
from tuner.service.decision.trial_selection import (
    RECENT_RUN_COUNT,
    is_unrelated_failure,
    remove_queue_time,
    select_retained_runs,
)
from tuner.store.job_repository import JobRepository, PendingJob
from tuner.store.job_state import JobState
from tuner.store.records import JobStatus
from tuner.store.runs.run_repository import RunRepository
from tuner.tuning.loop import TuningLoop
from tuner.tuning.objective import Objective
from tuner.tuning.policy import FailedChanges, TuningPolicy
from tuner.tuning.result import summarize_best
from tuner.tuning.state import MAX_SLOWDOWN, TuningState
from tuner.tuning.trial import Trial
from tuner.tuning.trial_history import TrialNote, is_successful_baseline
from tuner.wrapper.launch_metadata import Origin
from tuner.wrapper.proposal import Purpose, SettingsProposal

_BASELINE_COUNT = 2  # they show the noise, and that the first had no further stage
_MAX_TRIAL_COUNT = 5
_MAX_REGRESSION_COUNT = 2
_SLOW_RATIO = 1.1
_MAX_INPUT_RATIO = 3  # to the usual input, for a run to be learned from
_MIN_TRIAL_LIFETIME_MS = DAY_MS // 4
_MAX_TRIAL_LIFETIME_MS = 40 * DAY_MS
_TRIAL_LIFETIME_INTERVALS = 3


@dataclass
class TrialFindings:
    """What planning has found out about single trials."""

    notes: dict[str, str] = field(default_factory=dict)  # by trial id
    caused_failure_ids: set[str] = field(default_factory=set)
    exclusions: list[FailedChanges] = field(default_factory=list)


class TrialPlanner:
    """Updates `state` from `trials`, the job's runs that count, and fills `findings`."""

    def __init__(
        self, job: PendingJob, state: JobState, trials: Sequence[Trial], context: DecisionContext
    ) -> None:
        self._job = job
        self._state = state
        self._trials = trials
        self._context = context
        self._jobs = JobRepository(context.database)
        self._cluster = context.get_cluster(job.queue)
        self.findings = TrialFindings()

    def plan_next_run(self, objective: Objective, policy: TuningPolicy) -> None:
        state = self._state.clear_settings()
        successful = [trial for trial in self._trials if trial.succeeded]
        input_sizes = [trial.input_sizes for trial in successful[-RECENT_RUN_COUNT:]]
        evidence = self._load_evidence(median(map(sum, input_sizes)) if input_sizes else 0)
        baseline_count = sum(map(is_successful_baseline, evidence))
        if baseline_count < (1 if state.handed_over else _BASELINE_COUNT):
            set_baseline_pending_status(state, baseline_count)
            return
        policy = replace(
            policy,
            recent_input_sizes=input_sizes,
            exclusions=[*self._jobs.load_exclusions(self._job.id), *self.findings.exclusions],
        )
        loop = TuningLoop(lambda _: self._cluster, objective, policy)
        for trial in evidence:
            loop.record_trial(trial)
        tuning = loop.get_state()
        assert tuning
        self._record_results(tuning)
        if state.handed_over:
            state.converged = bool(tuning.confirmed_best)  # `tune` has done the search
        else:
            self._choose_trial(loop, tuning)

    def _load_evidence(self, usual_input_bytes: float) -> list[Trial]:
        """Return the trials to learn from, with their full records."""

        def has_usual_input(trial: Trial) -> bool:
            min_bytes = usual_input_bytes / _MAX_INPUT_RATIO
            return min_bytes <= sum(trial.input_sizes) <= usual_input_bytes * _MAX_INPUT_RATIO

        retained = select_retained_runs(
            [trial for trial in self._trials if trial.failed or has_usual_input(trial)]
        )
        # Production outputs are never compared, so those that `tune` saw are left out too.
        trials = [
            replace(remove_queue_time(trial), output=None)
            for trial in RunRepository(self._context.database).load_readable_trials(retained)
        ]
        excluded = dict.fromkeys(find_contended_runs(trials, self._cluster), TrialNote.CONTENDED)
        for trial in trials:
            if not trial.changes:
                self._add_exclusions(
                    [FailedChanges({}, failure) for failure in set(trial.failures)]
                )
            if trial.failed and (not trial.changes or is_unrelated_failure(trial, self._trials)):
                excluded[trial.id] = TrialNote.UNRELATED_FAILURE
        self.findings.notes |= excluded
        return [trial for trial in trials if trial.id not in excluded]

    def _add_exclusions(self, exclusions: Sequence[FailedChanges]) -> None:
        self.findings.exclusions += [
            exclusion for exclusion in exclusions if exclusion.failure.cause != FailureCause.UNKNOWN
        ]

    def _record_results(self, tuning: TuningState) -> None:
        for trial in tuning.history.finished:
            if failures := tuning.history.find_caused_failures(trial):
                self.findings.notes[trial.id] = tuning.history.describe_trial(trial)
                self.findings.caused_failure_ids.add(trial.id)
                self._add_exclusions(
                    [FailedChanges(trial.changes, failure) for failure in failures]
                )
        state = self._state
        result = summarize_best(tuning)
        state.record_result(result)
        state.runtime_curves = tuning.build_calibrated_curves(result.candidate)
        state.usual_input_bytes = tuning.usual_input_bytes
        if result.settings:
            state.best = tuning.build_proposal(Purpose.BEST, result.candidate)

    def _choose_trial(self, loop: TuningLoop, tuning: TuningState) -> None:
        state = self._state
        regressed_ids = self._find_regressed_trial_ids(tuning)
        # After a failure `run` drops all settings by itself, so the best returns one run later.
        has_recent_failure = any(trial.changes and trial.failed for trial in self._trials[-2:])
        if has_recent_failure or self._trials[-1].id in regressed_ids:
            fallback = "the confirmed best" if tuning.confirmed_best else "its baseline settings"
            reason = f"A tuned run failed or was slow, so it returns to {fallback}."
            state.set_status(JobStatus.LEARNING, reason)
            return
        remaining_trial_count = _MAX_TRIAL_COUNT - _count_tried_settings(tuning)
        # A leader is confirmed before the search continues, so that runs between trials gain by it.
        may_explore = (
            len(regressed_ids) < _MAX_REGRESSION_COUNT
            and remaining_trial_count > 0
            and (tuning.confirmed_best or not tuning.ranked_candidates)
        )
        proposal = loop.propose_settings(remaining_trial_count + 1 if may_explore else 1)
        max_trials = self._context.max_trials
        if proposal is None:
            state.converged = True
        elif not proposal.changes:
            state.set_status(JobStatus.LEARNING, "Its next run is untuned, for comparison.")
        elif self._jobs.count_pending_trials(self._context.now_ms, self._job.id) >= max_trials:
            reason = f"Its trial waits for others to end: max_trials is {max_trials}."
            state.set_status(JobStatus.WAITING, reason)
        else:
            self._schedule_trial(proposal)

    def _schedule_trial(self, proposal: SettingsProposal) -> None:
        # By the cluster's clock: `start_ms` keeps only the order of misdated runs.
        starts_ms = [
            trial.applications[0].submit_ms
            for trial in self._trials[-RECENT_RUN_COUNT:]
            if trial.applications
        ]
        interval_ms = max((abs(end - start) for start, end in pairwise(starts_ms)), default=0)
        lifetime_ms = _MIN_TRIAL_LIFETIME_MS + _TRIAL_LIFETIME_INTERVALS * interval_ms
        self._state.trial = proposal
        self._state.trial_expires_ms = self._context.now_ms + min(
            lifetime_ms, _MAX_TRIAL_LIFETIME_MS
        )
        action = "tries new settings" if proposal.purpose == Purpose.TRIAL else "confirms a gain"
        reason = f"Its next run {action}; expecting {proposal.predicted_s[0]:,.1f} s (simulated)."
        self._state.set_status(JobStatus.LEARNING, reason)

    def _find_regressed_trial_ids(self, tuning: TuningState) -> set[str]:
        """Return the ids of the trials that failed through their settings, or were slow."""
        best = tuning.confirmed_best
        best_ratio = tuning.compute_ratios(best.confirmations).time if best else 1
        best_ids = {trial.id for trial in tuning.get_trials_at(best.candidate)} if best else set()
        slow_ids = {
            trial.id
            for _, trial in tuning.observations
            if trial.proposal.purpose == Purpose.TRIAL
            and trial.origin is Origin.RUN
            and trial.id not in best_ids
            and tuning.compute_ratios([trial]).time > min(_SLOW_RATIO, MAX_SLOWDOWN * best_ratio)
        }
        self.findings.notes |= dict.fromkeys(slow_ids, TrialNote.SLOW)
        return slow_ids | self.findings.caused_failure_ids


def set_baseline_pending_status(state: JobState, baseline_count: int) -> None:
    """Give `state` no settings, and the status of a job that has too few untuned runs."""
    reason = f"It has {baseline_count} of the {_BASELINE_COUNT} untuned runs that precede a trial."
    if state.restart_reason:
        reason += f" It began again because {state.restart_reason}."
    state.clear_settings().set_status(JobStatus.LEARNING, reason)


def _count_tried_settings(tuning: TuningState) -> int:
    """Return how much of the trial budget is used. Settings that the guard now refuses use none."""
    tried = [trial for _, trial in tuning.observations]
    tried += [trial for trial in tuning.history.finished if trial not in tuning.history.clean]
    return len({frozenset(trial.changes.items()) for trial in tried if trial.changes})
