"""The statuses of a job that `tune` leaves to its user."""

from tuner.store.job_state import JobState
from tuner.store.records import JobStatus


def mark_unfinished(state: JobState) -> JobState:
    reason = "Its tuning has not finished. If it was stopped, run the same command to resume."
    return state.set_status(JobStatus.UNFINISHED, reason)


def mark_concluded(state: JobState) -> JobState:
    """Set the status that goes with `state.settings`, the result of a finished tuning."""
    if state.settings:
        reason = "`tune` confirmed these settings. They are yours to apply."
        return state.set_status(JobStatus.TUNED, reason)
    return state.set_status(JobStatus.NO_GAIN, "`tune` confirmed nothing that beats the baseline.")
