"""`mrtune validate`: runs the baseline and some settings alternately, and stores the verdict."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from simulator.errors import ConfigurationError, UsageError
from tuner.advice.recommendation import find_best_candidate
from tuner.oneshot.command_store import CommandStore
from tuner.oneshot.comparison import (
    Comparison,
    compare_trials,
    find_breakages,
    find_inconclusive_causes,
)
from tuner.oneshot.trial_runner import (
    CommandRequest,
    ProgressReporter,
    TrialRunner,
    describe_outcome,
    open_runner,
)
from tuner.store.job_repository import JobRepository
from tuner.store.job_state import JobState
from tuner.store.records import JobStatus
from tuner.tuning.objective import Objective
from tuner.tuning.policy import TuningPolicy
from tuner.tuning.state import TuningState
from tuner.tuning.trial import Trial
from tuner.wrapper.launch_metadata import Origin
from tuner.wrapper.proposal import Purpose, SettingsProposal


class Validation(NamedTuple):
    comparison: Comparison
    write_error: ConfigurationError | None


def validate_command(
    request: CommandRequest,
    pair_count: int,
    report_progress: ProgressReporter,
    settings: Mapping[str, str] | None = None,
    is_made_elsewhere: bool = False,
) -> Validation:
    """Validate `settings`, or else the last tuning's, or else advice from the first baseline."""
    baselines: list[Trial] = []
    advised: list[Trial] = []
    with open_runner(request, Origin.VALIDATE) as runner:
        tuning_trials = runner.load_trials()
        if settings is None and (tuned_settings := runner.store.load_state().settings):
            report_progress("Validating the last tuning's settings.")
            settings = tuned_settings
        for index in range(2 * pair_count):
            is_baseline = index % 4 in (0, 3)  # in the order ABBA, a steady drift favours neither
            if settings is None and not is_baseline:
                settings = _find_settings(runner, [*tuning_trials, *baselines], request.objective)
            if settings == {}:
                raise UsageError("there is nothing to validate: no setting would change")
            subject = "the baseline" if is_baseline else "the advice"
            report_progress(f"Run {index + 1} of {2 * pair_count}: {subject}")
            try:
                if is_baseline or settings is None:
                    trial = runner.run_trial(SettingsProposal(), {}, baselines)
                    baselines.append(trial)
                else:
                    trial = runner.run_trial(SettingsProposal(Purpose.TRIAL), settings, baselines)
                    advised.append(trial)
            finally:
                runner.store.update_state(_mark_started)
            report_progress(describe_outcome(trial))
            if advised and (
                find_breakages(baselines, advised) or find_inconclusive_causes(baselines, advised)
            ):
                break
        comparison = compare_trials(baselines, advised, is_made_elsewhere, request.objective)
        with runner.store.defer_errors():
            _record_verdict(runner.store, comparison, advised[-1])
        return Validation(comparison, runner.store.write_error)


def _find_settings(
    runner: TrialRunner, trials: Sequence[Trial], objective: Objective
) -> dict[str, str]:
    state = TuningState(trials, runner.get_cluster, objective, TuningPolicy())
    candidate = find_best_candidate(state.evaluator)
    return state.render_settings(state.build_proposal(Purpose.TRIAL, candidate))


def _mark_started(state: JobState) -> JobState | None:
    if state.status is not JobStatus.NEW or state.restart_reason:
        return None
    return state.set_status(JobStatus.UNFINISHED, "Its validation has not finished.")


def _record_verdict(store: CommandStore, comparison: Comparison, trial: Trial) -> None:
    """Update the job's result with the verdict on the settings of `trial`, the last advised run.

    A verdict on other settings than the job's own leaves those in place.
    """
    stored = store.load_state()
    problems = "; ".join(comparison.problems)
    if stored.settings != trial.settings and (stored.settings or store.is_managed):
        return
    if comparison.breakages:
        store.export_settings({})
    if comparison.breakages and store.is_managed:
        reason = f"`validate` rejected its settings: {problems}"
        JobRepository(store.database).reject_settings(store.job_id, reason)
        return

    def update(state: JobState) -> JobState:
        if comparison.breakages and state.settings:
            state.since_ms = trial.start_ms  # or `tune` would confirm them from its stored runs
        if comparison.breakages or (problems and not state.settings):
            reason = f"`validate` rejected the settings: {problems}."
            return state.clear_settings().set_status(JobStatus.NO_GAIN, reason, True)
        if problems:
            reason = f"It keeps its settings, but `validate` found a problem: {problems}."
            state.set_status(state.status, reason, needs_attention=True)
        else:
            _record_success(state, comparison, trial.settings)
        if state.settings and (measured := comparison.measurement):
            state.baseline_runtime_s = measured.baseline_runtime_s
            state.best_runtime_s = measured.advised_runtime_s
            state.baseline_memory_gb_s = measured.baseline_memory_gb_s
            state.best_memory_gb_s = measured.advised_memory_gb_s
        return state

    store.update_state(update)


def _record_success(state: JobState, comparison: Comparison, settings: Mapping[str, str]) -> None:
    assert comparison.measurement
    gain = comparison.measurement.objective_gain
    low, high = gain.interval
    reason = (
        f"`validate` measured a gain of {gain.mean:.0%} (95% interval: {low:.0%} to {high:.0%})."
    )
    if state.settings:
        state.set_status(state.status, reason)
        return
    # Settings from a file may hold secrets, and those for another cluster are not this job's.
    if comparison.settings == settings and not comparison.is_made_elsewhere:
        state.settings = dict(settings)
    state.set_status(JobStatus.VALIDATED, reason)
