"""`mrtune tune`: runs the loop's proposals one after another, within a budget."""

from dataclasses import replace

from connectors.local.clock import get_time_ms
from tuner.oneshot.handover import build_handover_policy, hand_over, report_rejected_confirmation
from tuner.oneshot.result import OutputComparison, TuningReport
from tuner.oneshot.trial_runner import (
    CommandRequest,
    ProgressReporter,
    TrialRunner,
    describe_outcome,
    open_runner,
)
from tuner.store.job_state import JobState
from tuner.store.tuning_outcomes import mark_concluded, mark_unfinished
from tuner.tuning.descriptions.trial_summary import TrialSummary
from tuner.tuning.loop import TuningLoop
from tuner.tuning.policy import TuningPolicy
from tuner.tuning.result import TuningResult, summarize_best
from tuner.tuning.state import TuningState
from tuner.tuning.trial import Trial
from tuner.wrapper.launch_metadata import Origin
from tuner.wrapper.proposal import Purpose, SettingsProposal

_MAX_BASELINE_AGE_MS = 3_600_000  # later, the cluster may be busier or quieter than it was


def tune_command(
    request: CommandRequest,
    max_run_count: int,
    report_progress: ProgressReporter,
) -> TuningReport:
    """Tune the command, resuming from its stored runs, and store the result."""
    with open_runner(request, Origin.TUNE) as runner:
        policy = TuningPolicy()
        if request.name:
            policy = build_handover_policy(runner.store, request.objective)
        loop = TuningLoop(runner.get_cluster, request.objective, policy)
        trials = runner.load_trials()
        stored_run_count = len(trials)
        if trials:
            report_progress(f"Resuming from {stored_run_count} stored run(s).")
        _run_trials(runner, loop, trials, max_run_count, report_progress)
        state = loop.get_state()
        assert state  # a baseline that fails raises
        return _conclude_tuning(runner, request, state, trials, stored_run_count)


def _run_trials(
    runner: TrialRunner,
    loop: TuningLoop,
    trials: list[Trial],
    max_run_count: int,
    report_progress: ProgressReporter,
) -> None:
    """Append runs to `trials` until the loop ends, or this tuning has had `max_run_count`."""
    for trial in trials:
        loop.record_trial(trial)
    concluded_count = max(
        (number for number, trial in enumerate(trials, 1) if trial.concludes_tuning), default=0
    )
    is_stale = bool(trials) and abs(get_time_ms() - trials[-1].end_ms) > _MAX_BASELINE_AGE_MS
    while (run_count := len(trials) - concluded_count) < max_run_count:
        proposal = (
            SettingsProposal() if is_stale else loop.propose_settings(max_run_count - run_count)
        )
        is_stale = False
        if proposal is None:
            return
        report_progress(
            f"Run {run_count + 1} of at most {max_run_count}: {_describe_plan(proposal)}"
        )
        state = loop.get_state() if proposal.changes else None
        settings = state.render_settings(proposal) if state else {}
        verified = state.history.verified_permissions if state else ()
        try:
            trial = runner.run_trial(proposal, settings, trials, verified)
        finally:
            _record_progress(runner)
        trials.append(trial)
        loop.record_trial(trial)
        report_progress(describe_outcome(trial))
        is_rejected = state and (not trial.succeeded or state.history.has_changed_output(trial))
        if is_rejected and runner.store.is_managed and proposal.purpose == Purpose.CONFIRMATION:
            report_rejected_confirmation(runner, trial)


def _record_progress(runner: TrialRunner) -> None:
    """Mark the job as unfinished, unless an earlier result still holds for it."""

    def update(state: JobState) -> JobState | None:
        if state.serial or state.context == runner.tuning_context:
            return None
        if runner.store.is_managed:
            return mark_unfinished(state)
        has_result = bool(state.settings)
        state = mark_unfinished(JobState(context=runner.tuning_context, since_ms=state.since_ms))
        if has_result:
            state.reason += " Its earlier result was for other code, site files or nodes."
        return state

    runner.store.update_state(update)


def _conclude_tuning(
    runner: TrialRunner,
    request: CommandRequest,
    state: TuningState,
    trials: list[Trial],
    stored_run_count: int,
) -> TuningReport:
    store = runner.store
    result = summarize_best(state)
    trials[-1] = replace(trials[-1], concludes_tuning=True)
    notes = {trial.id: state.history.describe_trial(trial) for trial in state.history.finished}
    trials = [replace(trial, note=notes[trial.id]) for trial in trials]
    for trial in trials:
        store.save_trial(trial)
    best = state.confirmed_best
    if store.is_managed and best:
        confirmation_ids = {trial.id for trial in best.confirmations}
        confirmations = [trial for trial in trials if trial.id in confirmation_ids]
        hand_over(runner, confirmations, request.objective)
    else:
        store.update_state(lambda job_state: _record_result(runner, job_state, result))
    return TuningReport(
        command=request.command,
        result=result,
        settings_path=store.export_settings(result.settings),
        deadline_s=request.objective.deadline_s,
        output=_describe_output(state),
        runs=[TrialSummary.from_trial(trial) for trial in trials],
        stored_run_count=stored_run_count,
        job_name=store.job_name,
        managed_job=store.find_summary() if store.is_managed and best else None,
        write_error=store.write_error,
    )


def _record_result(runner: TrialRunner, state: JobState, result: TuningResult) -> JobState | None:
    if state.serial:  # the daemon has decided on it, and this tuning confirmed nothing
        return None
    if not runner.store.is_managed:
        state = JobState(context=runner.tuning_context, since_ms=state.since_ms)
    state.record_result(result)
    return mark_concluded(state)


def _describe_output(state: TuningState) -> OutputComparison:
    if state.history.output_varies:
        return OutputComparison.VARIES
    return OutputComparison.EQUAL if state.history.checks_output else OutputComparison.NO_OUTPUT


def _describe_plan(proposal: SettingsProposal) -> str:
    if proposal.purpose == Purpose.BASELINE:
        return "the baseline"
    action = "the best so far, again" if proposal.purpose == Purpose.CONFIRMATION else "a trial"
    return f"{action}; expecting {proposal.predicted_s[0]:.1f} s (simulated)"
