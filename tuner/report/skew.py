"""The distribution of task times within each task stage."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from tuner.report.stages import Stage
from tuner.tuning.descriptions.run_details import AttemptDetails, RunDetails

_MAX_TASK_STAGE_COUNT = 6


@dataclass(frozen=True)
class TaskTimes:
    """The successful tasks of one task stage of one application."""

    stage: Stage
    task_stage_name: str
    series: str  # "before" or "after"
    attempts: Sequence[AttemptDetails]
    durations_s: Sequence[float]  # in the order of `attempts`

    @property
    def max_s(self) -> float:
        return max(self.durations_s)

    @property
    def median_s(self) -> float:
        return median(self.durations_s)

    @property
    def slowest_attempt(self) -> AttemptDetails:
        return self.attempts[self.durations_s.index(self.max_s)]

    @property
    def median_record_count(self) -> float:
        return median(attempt.input_record_count or 0 for attempt in self.attempts)


def select_task_times(stages: Sequence[Stage]) -> tuple[list[TaskTimes], int]:
    """Return the times of the task stages with the slowest tasks, and how many are omitted.

    A task stage is selected for both runs or for neither, and its "after" follows its "before".
    """
    groups: dict[tuple[int, str], list[TaskTimes]] = defaultdict(list)
    for stage in stages:
        for series, details in stage.applications.items():
            for times in _measure_task_stages(stage, series, details):
                groups[stage.number, times.task_stage_name].append(times)
    slowest_keys = sorted(groups, key=lambda key: -max(times.max_s for times in groups[key]))
    selected_keys = slowest_keys[:_MAX_TASK_STAGE_COUNT]
    selected = [times for key, group in groups.items() if key in selected_keys for times in group]
    return selected, len(groups) - len(selected_keys)


def _measure_task_stages(stage: Stage, series: str, details: RunDetails) -> Iterator[TaskTimes]:
    attempts_by_stage = details.group_successful_attempts()
    for task_stage in details.task_stages:
        attempts = attempts_by_stage[task_stage.name]
        # A task that starts early only waits for its input, which says nothing about its load.
        input_ready_ms = max(
            (
                attempt.finish_ms
                for parent_name in task_stage.parent_names
                for attempt in attempts_by_stage[parent_name]
            ),
            default=0,
        )
        durations_s = [
            max(attempt.finish_ms - max(attempt.start_ms, input_ready_ms), 0) / 1000
            for attempt in attempts
        ]
        if attempts:
            yield TaskTimes(stage, task_stage.name, series, attempts, durations_s)
