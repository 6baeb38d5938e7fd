"""What a command's real runs prove: what was applied, what failed, what changed the output."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any

from simulator.hadoop.failures import (
    Failure,
    FailureCause,
    Role,
    classify_failure,
    describe_failures,
)
from tuner.tuning.engine import AnyEngine, get_engine
from tuner.tuning.safety.locks import Lock, LockReason
from tuner.tuning.trial import Trial, TrialState
from tuner.wrapper.proposal import Purpose

_TIMEOUT_SLOWDOWN = 1.5  # a timed-out trial that took less than this had a larger input
_NOT_APPLIED_LOCK = Lock(
    LockReason.NOT_APPLIED, "not applied: the job's recorded configuration lacks it"
)
_CHANGED_OUTPUT_LOCK = Lock(LockReason.CHANGED_OUTPUT, "it may have changed the output")


class TrialNote(StrEnum):
    """Why a run counts for less than it seems to. The values are shown in JSON."""

    UNRELATED_FAILURE = "unrelated failure"
    OTHER_INPUT = "other input"
    OTHER_OUTPUT = "other output"
    NOT_APPLIED = "not applied"
    CONTENDED = "busy cluster"
    SLOW = "slow"
    FAILED = "failed"
    NO_HISTORY = "failed, with no history"
    HISTORY_SKIPPED = "history not read"


class TrialHistory:
    """Compares `trials` with their latest successful baseline, which must exist.

    All trials need their full records. Their changes are reduced to those that differ from the
    baseline's settings. With `input_varies`, trials on other input stay comparable.
    """

    def __init__(
        self, trials: Sequence[Trial], allow: Collection[str], input_varies: bool = False
    ) -> None:
        self._allow = set(allow)
        self._input_varies = input_varies
        self.baseline = [trial for trial in trials if is_successful_baseline(trial)][-1]
        self.engine: AnyEngine = get_engine(self.baseline.runs[0].engine)
        baseline_settings = self.engine.get_effective_settings(self.baseline.stage_runs[0].conf)
        self.finished = [
            drop_unchanged_values(trial, baseline_settings) for trial in trials if trial.is_finished
        ]
        self.comparable = [
            trial for trial in self.finished if trial.succeeded and self._is_comparable(trial)
        ]
        self._baselines = list(filter(is_successful_baseline, self.comparable))
        # One new output may come from new code or data. It varies only if no trial repeated it.
        self.output_varies = len({trial.output for trial in self._baselines[-2:]}) > 1 and not any(
            self._has_equal_output(trial, self.baseline)
            for trial in self.comparable
            if not is_successful_baseline(trial)
        )
        self.checks_output = self.baseline.output is not None and not self.output_varies

    @property
    def verified_permissions(self) -> set[str]:
        """The permissions that need no --allow, because every output is compared."""
        output = self.baseline.output
        if not (self.checks_output and output and output.records):
            return set()
        return self.engine.get_verifiable_permissions(self.baseline.runs)

    @property
    def allow(self) -> set[str]:
        return self._allow | self.verified_permissions

    @property
    def clean(self) -> list[Trial]:
        """The runs that did the baseline's work, gave its output, and lost no task to settings."""
        return [
            trial
            for trial in self.comparable
            if not (self.has_changed_output(trial) or self.find_caused_failures(trial))
        ]

    @property
    def needs_new_baseline(self) -> bool:
        """Whether the last run differs from the baseline, and only a new one can tell why."""
        last = self.finished[-1]
        if not last.succeeded:
            causes = {failure.cause for failure in self.find_caused_failures(last)}
            return last.state is TrialState.TIMED_OUT or causes == {FailureCause.UNKNOWN}
        if not self._is_comparable(last):
            return True
        _, is_explained = self.engine.find_output_suspects(last.changes, self._allow)
        return self.has_changed_output(last) and not is_explained

    def has_changed_output(self, trial: Trial) -> bool:
        return self.checks_output and not self._has_equal_output(trial, self.baseline)

    def get_applied_changes(self, trial: Trial) -> dict[str, Any]:
        """Return the changes of `trial` that every application's recorded configuration shows."""
        recorded = [
            self.engine.get_effective_settings(run.conf) if run.conf else {} for run in trial.runs
        ]
        return {
            name: value
            for name, value in trial.changes.items()
            if all(settings.get(name) == value for settings in recorded)
        }

    def find_caused_failures(self, trial: Trial) -> list[Failure]:
        """Return the distinct failures that the changes of `trial` may have caused."""
        failures = set(trial.failures)
        if trial.state is TrialState.TIMED_OUT:
            failures = {failure for failure in failures if failure.role != Role.AM}
            if not failures and trial.wall_s > _TIMEOUT_SLOWDOWN * self.baseline.wall_s:
                failures = {self.engine.get_timeout_failure()}
        elif trial.succeeded:
            failures -= set(self.baseline.failures)
            failures = {
                failure
                for failure in failures
                if is_retry_attributable(self.engine, failure, trial.changes)
            }
        elif not failures:
            failures = {Failure(Role.AM, classify_failure(trial.diagnostics))}
        return [
            failure
            for failure in sorted(failures)
            if self.engine.get_suspect_parameters(failure) & trial.changes.keys()
        ]

    def find_locked_parameters(self) -> dict[str, Lock]:
        """Return the parameters that did not reach the job, or may have changed its output."""
        locks: dict[str, Lock] = {}
        for trial in self.comparable:
            applied = self.get_applied_changes(trial)
            not_applied: Collection[str] = trial.changes.keys() - applied.keys()
            if trial.changes and not applied:  # if none arrived, no other would
                not_applied = self.engine.parameters
            locks |= dict.fromkeys(not_applied, _NOT_APPLIED_LOCK)
            matches_a_baseline = any(
                self._has_equal_output(trial, baseline) for baseline in self._baselines
            )
            if self.has_changed_output(trial) and not matches_a_baseline:
                suspects, _ = self.engine.find_output_suspects(applied, self._allow)
                locks |= dict.fromkeys(suspects, _CHANGED_OUTPUT_LOCK)
        return locks

    def describe_trial(self, trial: Trial) -> str:
        """Return why `trial`, one of `finished`, earns no credit; empty if it does."""
        if failures := self.find_caused_failures(trial):
            return f"failure: {describe_failures(failures)}"
        if not trial.succeeded:
            return TrialNote.UNRELATED_FAILURE
        if not self._is_comparable(trial):
            return TrialNote.OTHER_INPUT
        if self.has_changed_output(trial):
            return TrialNote.OTHER_OUTPUT
        return "" if self.get_applied_changes(trial) == trial.changes else TrialNote.NOT_APPLIED

    def _is_comparable(self, trial: Trial) -> bool:
        if trial.stage_signature != self.baseline.stage_signature:
            return False
        return self._input_varies or self.engine.has_same_input(
            trial.runs[0], self.baseline.runs[0]
        )

    def _has_equal_output(self, trial: Trial, baseline: Trial) -> bool:
        if not (trial.output and baseline.output):
            return trial.output == baseline.output
        if self.engine.may_change_files(trial.changes, self.baseline.runs, self._allow):
            return trial.output.has_same_records(baseline.output)
        return trial.output.has_same_files(baseline.output)


def is_retry_attributable(engine: AnyEngine, failure: Failure, names: Collection[str]) -> bool:
    """Return whether changes of the parameters `names` may explain `failure` in a successful run.

    An unknown cause is no evidence, except against the size of an ApplicationMaster that restarted.
    """
    suspects = [engine.parameters[name] for name in engine.get_suspect_parameters(failure)]
    if failure.cause == FailureCause.UNKNOWN:
        suspects = [
            parameter
            for parameter in suspects
            if parameter.is_memory_size and parameter.role == failure.role == Role.AM
        ]
    return any(parameter.name in names for parameter in suspects)


def is_successful_baseline(trial: Trial) -> bool:
    return trial.succeeded and trial.proposal.purpose == Purpose.BASELINE


def drop_unchanged_values(trial: Trial, baseline_settings: dict[str, Any]) -> Trial:
    """Return `trial` without the values that its proposal only pinned."""
    changes = {
        name: value for name, value in trial.changes.items() if value != baseline_settings[name]
    }
    return replace(trial, proposal=trial.proposal._replace(changes=changes))
