"""What each run saved or cost, against an untuned run of its input."""

from tuner.store.job_repository import TrialReview
from tuner.tuning.input_scaling import RuntimeCurves, compute_savings
from tuner.tuning.trial import Trial
from tuner.tuning.trial_history import TrialNote
from tuner.wrapper.launch_metadata import Origin


def review_trial(
    trial: Trial, note: str, caused_failure: bool, curves: RuntimeCurves
) -> TrialReview:
    """Return the review of `trial`, for which the planner has the `note`.

    A failure that its settings caused counts as a loss. A run of `tune` saves and costs nothing.
    """
    if trial.origin is not Origin.RUN:
        return TrialReview(note or trial.note)
    if trial.failed and not trial.applications:
        return TrialReview(TrialNote.NO_HISTORY)
    if trial.failed and caused_failure:
        return TrialReview(note, -trial.active_runtime_s, -trial.memory_gb_s)
    if trial.failed:
        return TrialReview(note or TrialNote.FAILED)
    if not all(application.settings_applied for application in trial.applications):
        return TrialReview(TrialNote.NOT_APPLIED)
    if not trial.changes or note in (TrialNote.CONTENDED, TrialNote.HISTORY_SKIPPED):
        return TrialReview(note)
    return TrialReview(note, *compute_savings(curves, trial))
