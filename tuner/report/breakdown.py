"""Where the time and the memory of a command's applications went."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tuner.report.colors import COLORS
from tuner.report.models import Forecast
from tuner.tuning.descriptions.run_details import (
    AttemptDetails,
    AttemptState,
    Phase,
    PhaseInterval,
    RunDetails,
)

QUEUE_LABEL = "Queue and launch"
SETUP_LABEL = "Setup and commit"
FAILED_PHASE = Phase("Failed attempts", COLORS["failed"])
_UNSUCCESSFUL_PHASES = {
    AttemptState.KILLED: Phase("Killed attempts", COLORS["killed"]),
    AttemptState.FAILED: FAILED_PHASE,
}


def get_intervals(attempt: AttemptDetails) -> Sequence[PhaseInterval]:
    """Return the phases of `attempt`. A failed or killed attempt is one phase."""
    if attempt.state is AttemptState.SUCCEEDED or attempt.finish_ms <= attempt.start_ms:
        return attempt.intervals
    phase = _UNSUCCESSFUL_PHASES[attempt.state]
    return [PhaseInterval(phase, attempt.start_ms, attempt.finish_ms)]


def sum_runtime_s(applications: Sequence[RunDetails]) -> float:
    return sum(max(details.runtime_s or 0, 0) for details in applications)


def sum_task_s_by_phase(applications: Sequence[RunDetails]) -> dict[Phase, float]:
    """Return the seconds that all attempts spent in each phase that occurs, in legend order."""
    phases = [phase for details in applications for phase in details.phases]
    totals_s = dict.fromkeys([*phases, *_UNSUCCESSFUL_PHASES.values()], 0.0)
    for details in applications:
        for attempt in details.attempts:
            for phase, start_ms, end_ms in get_intervals(attempt):
                totals_s[phase] += (end_ms - start_ms) / 1000
    return {phase: seconds for phase, seconds in totals_s.items() if seconds}


def sum_memory_by_role(applications: Sequence[RunDetails]) -> dict[str, float]:
    totals_gb_s: dict[str, float] = defaultdict(float)
    for details in applications:
        for role, memory_gb_s in details.memory_gb_s_by_role.items():
            totals_gb_s[role] += memory_gb_s
    return totals_gb_s


def divide_measured_runtime(applications: Sequence[RunDetails]) -> dict[str, float]:
    """Return labelled parts, in seconds, that add up to the runtime of `applications`."""
    totals_s: dict[str, float] = defaultdict(float)
    for details in applications:
        for stage_name, elapsed_s in details.compute_elapsed_s_by_stage().items():
            totals_s[stage_name] += elapsed_s
    queued_s = sum(details.queued_s for details in applications)
    return _divide_runtime(sum_runtime_s(applications), queued_s, totals_s)


def divide_simulated_runtime(forecast: Forecast, baseline: RunDetails) -> dict[str, float]:
    """Return the same parts for `forecast`, with the queue wait of `baseline`."""
    return _divide_runtime(forecast.runtime_s, baseline.queued_s, forecast.elapsed_s_by_stage)


def _divide_runtime(
    runtime_s: float, queued_s: float, elapsed_s_by_stage: Mapping[str, float]
) -> dict[str, float]:
    outside_tasks_s = max(runtime_s - sum(elapsed_s_by_stage.values()), 0)
    queued_s = min(queued_s, outside_tasks_s)
    return {
        QUEUE_LABEL: queued_s,
        SETUP_LABEL: outside_tasks_s - queued_s,
        **{f"{name} tasks": elapsed_s for name, elapsed_s in elapsed_s_by_stage.items()},
    }
