"""The stored trials of a job that `run` launches: which have ended, and which of those count."""

from collections.abc import Sequence
from dataclasses import replace

from simulator.units import DAY_MS
from tuner.service.config import PEAK_DAYS
from tuner.service.decision.context import DecisionContext
from tuner.service.decision.trial_selection import RECENT_RUN_COUNT, select_retained_runs
from tuner.service.limits import MAX_STAGE_GAP_MS
from tuner.store.job_state import JobState
from tuner.store.runs.run_repository import RunRepository
from tuner.store.runs.skipped_histories import SkipCause, SkippedHistory, list_skipped_histories
from tuner.tuning.trial import Trial, TrialState
from tuner.wrapper.launch_metadata import Origin


class JobTrials:
    """The retained trials of the job `job_id`, without their full records.

    Attributes:
        finished: Those that have ended, oldest first, except the runs of `validate`.
        ended_ids: The ids of those among them that are still stored as RUNNING.
        skipped: The histories that were not read, by trial id.
    """

    def __init__(self, job_id: str, context: DecisionContext) -> None:
        self._context = context
        self.skipped = list_skipped_histories(context.database, job_id)
        stored = RunRepository(context.database).list_retained_trials(job_id)
        self.ended_ids = self._find_ended_trials(stored)
        self.finished: list[Trial] = []
        for trial in stored:
            if trial.id in self.ended_ids:
                self.finished.append(replace(trial, state=TrialState.SUCCEEDED, needs_review=True))
            elif trial.is_finished and trial.origin is not Origin.VALIDATE:
                self.finished.append(trial)

    def find_blocking_history(self, state: JobState, latest: Trial) -> SkippedHistory | None:
        """Return a skipped history that rules out all settings.

        That is one of the latest run, or an oversized one of the last 35 days: its stage may
        recur, and the guard has checked nothing for it.
        """
        if latest.id in self.skipped and latest.start_ms >= state.since_ms:
            return self.skipped[latest.id]
        for trial in self._list_oversized_trials(state):
            if trial.end_ms > latest.end_ms - PEAK_DAYS * DAY_MS:
                return self.skipped[trial.id]
        return None

    def list_current_trials(self, state: JobState) -> list[Trial]:
        """Return the trials since learning last began, of the current code and site files."""
        return [
            trial
            for trial in self.finished
            if trial.start_ms >= state.since_ms and trial.context == state.context
        ]

    def list_observed_trials(self, state: JobState) -> list[Trial]:
        """Return the current trials that were read in full, less the tuned ones of `tune`.

        Those count once they are handed over: only `tune` knows whether their output was equal.
        """
        return [
            trial
            for trial in self.list_current_trials(state)
            if trial.id not in self.skipped
            if trial.origin is Origin.RUN
            or not trial.changes
            or trial.failed
            or trial.changes in state.handed_over
        ]

    def list_counted_trials(self, state: JobState) -> list[Trial]:
        """Return the observed trials that failed, or had the usual stages."""
        return [
            trial
            for trial in self.list_observed_trials(state)
            if trial.failed or trial.stage_signature == state.stage_signature
        ]

    def has_unread_applications(self, trial: Trial) -> bool:
        """Ask YARN, because no history says whether a command has further applications."""
        read_ids = {application.id for application in trial.applications}
        return bool(self._context.list_tagged_applications(trial.tag) - read_ids)

    def find_evictable_ids(self, state: JobState) -> set[str]:
        """Return the ids of the trials that no later decision needs."""
        retained = [
            *select_retained_runs(self.list_counted_trials(state)),
            *self.finished[-RECENT_RUN_COUNT:],
            *self._list_oversized_trials(state)[-1:],
        ]
        return {trial.id for trial in self.finished} - {trial.id for trial in retained}

    def _list_oversized_trials(self, state: JobState) -> list[Trial]:
        return [
            trial
            for trial in self.list_current_trials(state)
            if trial.id in self.skipped and self.skipped[trial.id].cause is SkipCause.TOO_LARGE
        ]

    def _find_ended_trials(self, trials: Sequence[Trial]) -> set[str]:
        """Return the ids of trials that lack usual stages, and are no longer in progress."""
        ended_ids = set()
        for trial in trials:
            if trial.state is TrialState.RUNNING and not trial.tuning_context:
                is_superseded = trials[-1].start_ms > trial.end_ms
                is_overdue = self._context.now_ms > trial.end_ms + MAX_STAGE_GAP_MS
                if (is_superseded or is_overdue) and not self.has_unread_applications(trial):
                    ended_ids.add(trial.id)
        return ended_ids
