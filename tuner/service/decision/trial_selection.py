"""Which of a job's trials the loop may learn from, and in what form."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from simulator.hadoop.failures import FailureCause
from tuner.tuning.engine import get_engine
from tuner.tuning.trial import Trial

RECENT_RUN_COUNT = 8  # that show a job's usual input and the cluster's usual load

_RETAINED_REPEAT_COUNT = 3
_MAX_QUEUE_MS = 3000
_PROVEN_RUN_COUNT = 2


def select_retained_runs(trials: Sequence[Trial]) -> list[Trial]:
    """Return the last few runs of each setting and outcome, so that repeats evict no trial."""
    counts: Counter[object] = Counter()
    retained = []
    for trial in reversed(trials):
        group = (frozenset(trial.changes.items()), trial.failed)
        counts[group] += 1
        if counts[group] <= _RETAINED_REPEAT_COUNT:
            retained.append(trial)
    return retained[::-1]


def remove_queue_time(trial: Trial) -> Trial:
    """Return `trial`, which needs its full records, as if it had started without delay."""
    return trial.attach_runs(
        [
            replace(run, submit_ms=max(run.submit_ms, (run.am_start_ms or 0) - _MAX_QUEUE_MS))
            for run in trial.runs
        ]
    )


def is_unrelated_failure(trial: Trial, trials: Sequence[Trial]) -> bool:
    """Return whether the failure of `trial`, one of `trials`, should not count against it.

    That needs no known cause that points to its changes, and also either a failure of the next
    untuned run, or settings that have succeeded twice, including the previous time.
    """
    for application in trial.applications:
        for failure in application.list_failures():
            suspects = get_engine(application.engine).get_suspect_parameters(failure)
            if failure.cause != FailureCause.UNKNOWN and suspects & trial.changes.keys():
                return False
    index = next(index for index, other in enumerate(trials) if other.id == trial.id)
    next_untuned = next((later for later in trials[index + 1 :] if not later.changes), None)
    earlier_outcomes = [
        earlier.succeeded for earlier in trials[:index] if earlier.changes == trials[index].changes
    ]
    is_proven = sum(earlier_outcomes) >= _PROVEN_RUN_COUNT and earlier_outcomes[-1]
    return trial.fails_untuned or is_proven or bool(next_untuned and next_untuned.failed)
