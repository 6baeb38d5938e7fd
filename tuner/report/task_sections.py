"""The sections of a job's page that are drawn from task attempts: timeline, breakdown and skew."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from markupsafe import Markup

from tuner.report import breakdown, charts
from tuner.report.models import JobReport
from tuner.report.skew import TaskTimes, select_task_times
from tuner.report.stages import Stage
from tuner.report.svg import NARROW_PX, WIDE_PX, render_svg
from tuner.report.timeline import ForecastPanel, MeasuredPanel, draw_timeline
from tuner.report.units import format_duration, format_memory
from tuner.tuning.descriptions.run_details import Phase

_MAX_BAR_GROUP_COUNT = 12
_MAX_CHARTED_NAME_LENGTH = 17


@dataclass(frozen=True)
class TimelineSection:
    wide_chart: Markup
    narrow_chart: Markup
    rasterized: bool
    phases: Sequence[Phase]


@dataclass(frozen=True)
class BreakdownSection:
    charts: Mapping[str, Markup]  # by caption
    series: Sequence[str]
    omitted_stages: Sequence[Stage]  # those that only one of two runs has


@dataclass(frozen=True)
class SkewSection:
    chart: Markup
    rows: Sequence[TaskTimes]  # those with several tasks
    omitted_count: int  # of task stages


def build_timeline_section(report: JobReport, stages: Sequence[Stage]) -> TimelineSection:
    labels_by_id = {
        details.id: stage.format_label()
        for stage in stages
        for details in stage.applications.values()
    }
    before_title = "Before" if report.after or report.forecast else "As it ran"
    measured_panels = []
    for title, applications in ((before_title, report.before), ("After", report.after)):
        if any(details.attempts for details in applications):
            labels = [labels_by_id[details.id] for details in applications]
            panel = MeasuredPanel(title, applications, labels if len(stages) > 1 else ())
            measured_panels.append(panel)
    panels: list[MeasuredPanel | ForecastPanel] = [*measured_panels]
    if report.forecast:
        panels.append(ForecastPanel(report.forecast, report.before[-1]))
    description = "Task attempts by node and phase"
    return TimelineSection(
        wide_chart=render_svg(description, partial(draw_timeline, panels, WIDE_PX)),
        narrow_chart=render_svg(description, partial(draw_timeline, panels, NARROW_PX)),
        rasterized=any(panel.rasterized for panel in measured_panels),
        phases=list(breakdown.sum_task_s_by_phase([*report.before, *report.after])),
    )


def build_breakdown_section(report: JobReport, stages: Sequence[Stage]) -> BreakdownSection:
    """Return the totals over the stages that every drawn run has."""
    has_two_runs = bool(report.before and report.after)
    omitted_stages = [stage for stage in stages if has_two_runs and len(stage.applications) < 2]
    runs = defaultdict(list)
    for stage in stages:
        if stage not in omitted_stages:
            for series, details in stage.applications.items():
                runs[series].append(details)

    runtimes_s = {series: breakdown.divide_measured_runtime(run) for series, run in runs.items()}
    if report.forecast:
        baseline = report.before[-1]
        runtimes_s["simulated"] = breakdown.divide_simulated_runtime(report.forecast, baseline)
    task_times_s = {
        series: {
            phase.name: total_s for phase, total_s in breakdown.sum_task_s_by_phase(run).items()
        }
        for series, run in runs.items()
    }
    memory_gb_s = {}
    if all(details.memory_gb_s_by_role for run in runs.values() for details in run):
        memory_gb_s = {series: breakdown.sum_memory_by_role(run) for series, run in runs.items()}

    rendered_charts = {}
    for caption, values, format_value in (
        ("Runtime", runtimes_s, format_duration),
        ("Time inside tasks, added up", task_times_s, format_duration),
        ("Memory held", memory_gb_s, format_memory),
    ):
        if bars := _group_by_label(values):
            draw_figure = partial(charts.draw_bars, bars, format_value)
            rendered_charts[caption] = render_svg(caption, draw_figure)
    return BreakdownSection(rendered_charts, list(runtimes_s), omitted_stages)


def _group_by_label(values: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, float]]:
    """Transpose `values` (series, then label). Sum the smallest of many labels as "Other"."""
    labels = dict.fromkeys(label for by_label in values.values() for label in by_label)
    bars = {
        label: {series: by_label.get(label, 0) for series, by_label in values.items()}
        for label in labels
    }
    smallest_labels = sorted(bars, key=lambda label: -max(bars[label].values()))
    if others := [bars.pop(label) for label in smallest_labels[_MAX_BAR_GROUP_COUNT:]]:
        bars["Other"] = {series: sum(row[series] for row in others) for series in values}
    return bars


def build_skew_section(report: JobReport, stages: Sequence[Stage]) -> SkewSection | None:
    """Return the section, or None if no task stage has more than one successful task."""
    selected_times, omitted_count = select_task_times(stages)
    rows = [times for times in selected_times if len(times.attempts) > 1]
    if not rows:
        return None
    strips = {}
    for times in selected_times:
        label = times.task_stage_name
        if report.after:
            label = f"{label} {times.series}"
        if len(stages) > 1:
            label = f"{times.stage.format_label(_MAX_CHARTED_NAME_LENGTH)}\n{label}"
        strips[label] = charts.Series(times.series, times.durations_s)
    chart = render_svg("The time of each task", partial(charts.draw_task_times, strips))
    return SkewSection(chart, rows, omitted_count)
