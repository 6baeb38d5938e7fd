"""The text of `mrtune inspect`."""

import textwrap
from collections.abc import Iterator, Mapping

from simulator.hadoop.mapreduce.records import MAP, REDUCE
from tuner.engines.mapreduce.run_summary import RunSummary, TaskSummary
from tuner.terminal.formatting import WIDTH, format_size, format_utc_time, sanitize_text

_BYTE_COUNTERS = {
    "Input": "BYTES_READ",
    "Shuffled": "REDUCE_SHUFFLE_BYTES",
    "Output": "BYTES_WRITTEN",
}
_RECORD_COUNTERS = {
    "Map input": "MAP_INPUT_RECORDS",
    "Map output": "MAP_OUTPUT_RECORDS",
    "Spilled": "SPILLED_RECORDS",
    "Reduce output": "REDUCE_OUTPUT_RECORDS",
}
_MILLISECOND_COUNTERS = {"CPU": "CPU_MILLISECONDS", "GC": "GC_TIME_MILLIS"}
_MAX_LINES_PER_VALUE = 4


def format_run_summary(summary: RunSummary) -> str:
    title = sanitize_text(f"{summary.job_id} {summary.name}")
    lines = [title if len(title) <= WIDTH else f"{title[: WIDTH - 3]}..."]
    for label, value in list_summary_facts(summary):
        if value:
            lines.append(_wrap_value(f"  {label:<15}", value))
    if settings := summary.get_nondefault_settings():
        lines.append("  Settings that differ from Hadoop's defaults")
        for key, value in sorted(settings.items()):
            lines.append(_wrap_value("    ", f"{key} = {value}"))
    return "\n".join(lines)


def list_summary_facts(summary: RunSummary) -> Iterator[tuple[str, str | None]]:
    """Yield (label, unescaped text) pairs. The text is None where the history has none."""
    state = str(summary.state)
    if summary.runtime_s is not None:
        state += f" after {summary.runtime_s:,.1f} s"
    if summary.uber:
        state += ", as an uber job"
    yield "State", state
    submitted = "(time not recorded)"
    if summary.submit_ms is not None:
        submitted = format_utc_time(summary.submit_ms)
    yield "Submitted", f"{submitted} by {summary.user} to {summary.queue}"
    yield "Maps", _format_tasks(summary.maps, summary.tasks[MAP])
    yield "Reduces", _format_tasks(summary.reduces, summary.tasks[REDUCE])
    yield from _list_counters(summary.counters)
    yield "Diagnostics", summary.diagnostics
    yield "First failure", summary.first_failure
    if summary.settings_problem:
        yield "Settings", f"unknown: {summary.settings_problem}"


def _list_counters(counters: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    for label, name in _BYTE_COUNTERS.items():
        if name in counters:
            # Hive's formats leave BYTES_READ and BYTES_WRITTEN at zero.
            yield label, format_size(counters[name] or counters.get(f"HDFS_{name}", 0))
    for label, name in _RECORD_COUNTERS.items():
        if name in counters:
            yield label, f"{counters[name]:,} records"
    for label, name in _MILLISECOND_COUNTERS.items():
        if name in counters:
            yield label, f"{counters[name] / 1000:,.1f} s"


def _format_tasks(task_count: int | None, tasks: TaskSummary) -> str:
    if task_count is None:
        return "unknown"
    if tasks.finished >= task_count:
        parts = [f"{task_count:,}"]
    else:
        parts = [f"{tasks.finished:,} of {task_count:,} finished"]
    if tasks.finished:
        parts.append(f"median {tasks.median_s:,.1f} s, longest {tasks.longest_s:,.1f} s")
    for state, count in (("failed", tasks.failed_attempts), ("killed", tasks.killed_attempts)):
        if count:
            noun = "attempt" if count == 1 else "attempts"
            parts.append(f"{count:,} {state} {noun}")
    return "; ".join(parts)


def _wrap_value(label: str, text: str) -> str:
    return textwrap.fill(
        sanitize_text(text),
        WIDTH,
        initial_indent=label,
        subsequent_indent=" " * max(len(label), 8),
        break_on_hyphens=False,
        max_lines=_MAX_LINES_PER_VALUE,
        placeholder=" ...",
    )
