"""The page of one job, whether it was tuned or only advised on."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from tuner.report import charts, task_sections
from tuner.report.models import JobReport
from tuner.report.stages import match_stages
from tuner.report.svg import render_svg
from tuner.report.templating import render_template
from tuner.tuning.descriptions.run_details import AttemptDetails, AttemptState, RunDetails

_MAX_RUN_COUNT = 40
_MAX_SUMMARIZED_STAGE_COUNT = 20
_MAX_SIMILAR_INPUT_RATIO = 1.05


@dataclass(frozen=True)
class FailureGroup:
    """The failed attempts of one task stage that share a cause."""

    application: RunDetails
    attempts: Sequence[AttemptDetails]


def render_job_page(report: JobReport) -> str:
    stages = match_stages(report.before, report.after)
    runs = report.runs[-_MAX_RUN_COUNT:]
    runs_chart = timeline = breakdown = skew = None
    if len(runs) > 1:
        runs_chart = render_svg("The runtime of each run", partial(charts.draw_runs, runs))
    if any(details.attempts for details in (*report.before, *report.after)):
        timeline = task_sections.build_timeline_section(report, stages)
        breakdown = task_sections.build_breakdown_section(report, stages)
        skew = task_sections.build_skew_section(report, stages)
    return render_template(
        "job.html",
        report=report,
        stages=stages,
        is_pipeline=len(stages) > 1,
        stages_with_different_input=[
            stage
            for stage in stages
            if _has_size_difference(
                [details.input_bytes for details in stage.applications.values()]
            )
        ],
        summarized_stages=[stage for stage in stages if stage.before][:_MAX_SUMMARIZED_STAGE_COUNT],
        timeline=timeline,
        breakdown=breakdown,
        skew=skew,
        runs=runs,
        runs_chart=runs_chart,
        run_series={charts.get_run_series(run) for run in runs if run.runtime_s},
        run_inputs_differ=_has_size_difference(
            [run.input_bytes for run in runs if run.input_bytes]
        ),
        failure_groups=_group_failed_attempts([*report.failed, *report.before, *report.after]),
    )


def _has_size_difference(sizes_bytes: Sequence[int]) -> bool:
    return bool(sizes_bytes) and max(sizes_bytes) > _MAX_SIMILAR_INPUT_RATIO * min(sizes_bytes)


def _group_failed_attempts(applications: Iterable[RunDetails]) -> list[FailureGroup]:
    """Return the groups of the distinct `applications`, the largest first."""
    groups = []
    for details in {details.id: details for details in applications}.values():
        attempts_by_cause = defaultdict(list)
        for attempt in details.attempts:
            if attempt.state is AttemptState.FAILED:
                attempts_by_cause[attempt.stage_name, attempt.failure_cause].append(attempt)
        groups += [FailureGroup(details, attempts) for attempts in attempts_by_cause.values()]
    return sorted(groups, key=lambda group: -len(group.attempts))
