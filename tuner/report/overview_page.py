"""The page of many jobs: measured savings, possible savings, and what needs attention."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter

from markupsafe import Markup

from tuner.report.models import Alert, OverviewRow, Savings
from tuner.report.templating import render_template, shorten_name
from tuner.report.units import format_duration, format_memory

_MAX_CHARTED_JOB_COUNT = 8
_MAX_LISTED_JOB_COUNT = 2000  # keeps the page small enough to mail
_MAX_CHARTED_NAME_LENGTH = 22
_LABEL_WIDTH_PX = 195

_Metric = Callable[[Savings], float]
_RUNTIME: _Metric = attrgetter("runtime_s")
_MEMORY: _Metric = attrgetter("memory_gb_s")


def render_overview_page(
    rows: Sequence[OverviewRow], from_history: bool = False, auto_refresh: bool = False
) -> str:
    """Return the HTML. `from_history` omits measured savings, as no advice has run."""
    ranked_rows = _rank_rows(rows)
    return render_template(
        "overview.html",
        rows=ranked_rows,
        max_listed_count=_MAX_LISTED_JOB_COUNT,
        from_history=from_history,
        auto_refresh=auto_refresh,
        alerts_by_kind=_group_alerts(ranked_rows),
        runtime_chart=_render_savings_chart(ranked_rows, _RUNTIME, format_duration),
        memory_chart=_render_savings_chart(ranked_rows, _MEMORY, format_memory),
    )


def _sum_savings(row: OverviewRow, metric: _Metric) -> float:
    return metric(row.measured_savings) + metric(row.simulated_savings)


def _rank_rows(rows: Sequence[OverviewRow]) -> list[OverviewRow]:
    """Sort by a job's share of all runtime savings plus its share of all memory savings."""
    totals = {
        metric: sum(max(_sum_savings(row, metric), 0) for row in rows) or 1
        for metric in (_RUNTIME, _MEMORY)
    }
    return sorted(
        rows,
        key=lambda row: -sum(_sum_savings(row, metric) / total for metric, total in totals.items()),
    )


def _group_alerts(
    ranked_rows: Sequence[OverviewRow],
) -> dict[str, list[tuple[int, OverviewRow, Alert]]]:
    """Return each alert with its job's rank and row, by kind, with failures first."""
    alerts = [(rank, row, alert) for rank, row in enumerate(ranked_rows, 1) for alert in row.alerts]
    groups = defaultdict(list)
    for rank, row, alert in sorted(alerts, key=lambda entry: not entry[2].is_failure):
        groups[alert.kind].append((rank, row, alert))
    return groups


def _render_savings_chart(
    ranked_rows: Sequence[OverviewRow],
    metric: _Metric,
    format_value: Callable[[float, float], str],
) -> Markup | None:
    by_savings = sorted(
        enumerate(ranked_rows, 1), key=lambda entry: -_sum_savings(entry[1], metric)
    )
    bars = {}
    for rank, row in by_savings[:_MAX_CHARTED_JOB_COUNT]:
        if _sum_savings(row, metric) > 0:
            label = f"#{rank} {shorten_name(row.name, _MAX_CHARTED_NAME_LENGTH)}"
            values = {
                "after": metric(row.measured_savings),
                "simulated": metric(row.simulated_savings),
            }
            bars[label] = {series: value for series, value in values.items() if value}
    if not bars:
        return None
    # matplotlib takes longer to load than the rest of the page takes to render.
    from tuner.report.charts import draw_bars
    from tuner.report.svg import render_svg

    draw_figure = partial(draw_bars, bars, format_value, _LABEL_WIDTH_PX)
    return render_svg("The jobs with the largest savings", draw_figure)
