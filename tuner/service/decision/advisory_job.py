"""Decides for a job that `run` does not launch: its advice, and whether adopting it helped."""

from collections.abc import Sequence
from statistics import fmean

from simulator.hadoop.failures import describe_failures
from simulator.units import DAY_MS
from tuner.service.decision.context import DecisionContext
from tuner.service.decision.managed_job import format_sentence
from tuner.service.decision.trial_selection import RECENT_RUN_COUNT
from tuner.store.job_repository import Decision, PendingJob, TrialReview
from tuner.store.job_state import JobState
from tuner.store.records import JobStatus
from tuner.store.runs.run_repository import RunRepository
from tuner.tuning.engine import get_engine
from tuner.tuning.input_scaling import (
    build_runtime_curves,
    compute_savings,
    interpolate_curves,
    is_within_curves,
    list_nearby_sizes,
)
from tuner.tuning.trial import Trial
from tuner.wrapper.launch_metadata import LaunchMetadata

_ADOPTED_NOTE = "with the advice"
_SLOW_RATIO = 1.1


def decide_advisory_job(job: PendingJob, context: DecisionContext) -> Decision:
    runs = RunRepository(context.database)
    stored = runs.list_retained_trials(job.id)
    evicted_ids = [trial.id for trial in stored[:-RECENT_RUN_COUNT]]
    state = job.state
    trials = runs.load_readable_trials(
        [trial for trial in stored[-RECENT_RUN_COUNT:] if trial.start_ms >= state.since_ms]
    )
    if not trials:
        return Decision(state, evicted_trial_ids=evicted_ids)
    latest = trials[-1]
    (latest_run,) = latest.runs
    engine = get_engine(latest_run.engine)
    reviews = {}
    if reason := context.policy.get_exclusion_reason(job.user, job.queue):
        state = JobState().set_status(JobStatus.EXCLUDED, reason)
    elif reason := engine.get_skip_reason(latest_run):
        state = JobState().set_status(JobStatus.NOT_TUNABLE, format_sentence(reason))
    elif latest.failed:
        reason = f"Its last run failed: {describe_failures(latest.failures)}."
        state.set_status(JobStatus.FAILING, reason, needs_attention=True)
    elif state.runtime_curves and _follows_advice(state, latest):
        reviews = _measure_adoption(state, [one for one in trials if _follows_advice(state, one)])
    elif len(stored) < 2:
        state.set_status(JobStatus.NEW, "It has run once. Advice comes with its second run.")
    elif _needs_new_advice(state, context):
        state = _compute_advice(job, trials, context)
    if metadata := LaunchMetadata.from_text(latest_run.conf.get(engine.metadata_key, "")):
        reason = (
            f"`run` launched it as {metadata.user}. Set HADOOP_USER_NAME={latest_run.user} for "
            "`run`, if that account is yours alone."
        )
        state.set_status(state.status, reason, needs_attention=True)
    return Decision(state, reviews, evicted_trial_ids=evicted_ids)


def _needs_new_advice(state: JobState, context: DecisionContext) -> bool:
    has_advice = state.status in (JobStatus.ADVICE, JobStatus.FINE)
    return not has_advice or abs(context.now_ms - state.decided_ms) > DAY_MS


def _compute_advice(job: PendingJob, trials: Sequence[Trial], context: DecisionContext) -> JobState:
    latest = trials[-1]
    conf = latest.runs[0].conf
    engine = get_engine(latest.runs[0].engine)
    cluster = context.get_cluster(job.queue)
    advice = engine.recommend_settings(
        [trial.runs[0] for trial in trials],
        RunRepository(context.database).read_totals(job.id),
        cluster,
        context.policy.build_objective(),
    )
    state = JobState(
        since_ms=job.state.since_ms,
        decided_ms=context.now_ms,
        baseline_runtime_s=advice.baseline_runtime_s,
        baseline_memory_gb_s=advice.baseline_memory_gb_s,
        locked_keys=advice.locked_keys,
    )
    if not advice.settings:
        return state.set_status(JobStatus.FINE, "No safe change would gain enough (simulated).")
    state.settings = advice.settings
    state.required_permissions = dict(advice.required_permissions)
    state.reasons = advice.reasons
    state.measured = False
    state.best_runtime_s = advice.predicted_runtime_s
    state.best_memory_gb_s = advice.predicted_memory_gb_s
    state.possible_s = advice.saving_s
    state.possible_gb_s = advice.saving_gb_s
    baseline_settings = engine.get_effective_settings(conf)
    state.advised_changes = {
        name: value
        for name, value in engine.get_effective_settings({**conf, **advice.settings}).items()
        if value != baseline_settings[name]
    }
    stage = (latest.applications[0], advice.model)
    sizes = list_nearby_sizes(latest.input_sizes)
    state.runtime_curves = build_runtime_curves([stage], cluster, sizes, {})
    return state.set_status(
        JobStatus.ADVICE,
        "It gets advice only. Put `mrtune run --` before it, or take the settings from "
        "`mrtune export`.",
    )


def _follows_advice(state: JobState, trial: Trial) -> bool:
    """Return whether the run succeeded with any part of the advice."""
    (run,) = trial.runs
    settings = get_engine(run.engine).get_effective_settings(run.conf)
    return trial.succeeded and bool(state.advised_changes.items() & settings.items())


def _measure_adoption(state: JobState, adopters: Sequence[Trial]) -> dict[str, TrialReview]:
    """Put the measured effect of the advice into `state`, and return the savings by trial id."""
    curves = state.runtime_curves
    trials = [trial for trial in adopters if is_within_curves(curves, trial.input_sizes)]
    if not trials:
        state.runtime_curves = []  # so that the next run brings new advice
        state.set_status(JobStatus.ADOPTED, "Its input is now too different to compare.")
        return {}
    time_ratios = []
    memory_ratios = []
    for trial in trials:
        expected = interpolate_curves(curves, trial.input_sizes)
        time_ratios.append(trial.active_runtime_s / expected.untuned_s)
        memory_ratios.append(trial.memory_gb_s / expected.untuned_gb_s)
    time_ratio = fmean(time_ratios)
    memory_ratio = fmean(memory_ratios)
    state.measured = True
    state.possible_s = 0
    state.possible_gb_s = 0
    state.best_runtime_s = round(time_ratio * (state.baseline_runtime_s or 0), 3)
    state.best_memory_gb_s = round(memory_ratio * (state.baseline_memory_gb_s or 0), 3)
    reason = (
        f"With the advice, {len(trials)} run(s) took {time_ratio - 1:+.0%} time and "
        f"{memory_ratio - 1:+.0%} memory-seconds (measured, for equal input)."
    )
    state.set_status(JobStatus.ADOPTED, reason, needs_attention=time_ratio > _SLOW_RATIO)
    return {
        trial.id: TrialReview(_ADOPTED_NOTE, *compute_savings(curves, trial)) for trial in trials
    }
