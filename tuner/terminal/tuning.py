"""The text output of `mrtune tune`."""

import shlex

from connectors.injection.command import get_program_name
from connectors.launch.repetition import is_single_job_command
from tuner.oneshot.result import TuningReport
from tuner.store.records import JobStatus
from tuner.terminal.formatting import (
    format_before_after,
    format_deadline_notice,
    format_flags,
    format_locked_keys,
    format_table,
    wrap_paragraph,
)
from tuner.terminal.reasons import format_reason_list

_HIVE_PROGRAMS = ("hive", "beeline")


def format_tuning(report: TuningReport) -> str:
    result = report.result
    header = ("Run", "Purpose", "Measured s", "Simulated s", "GB-s", "")
    rows = [
        (number, run.purpose, run.runtime_s, run.predicted_runtime_s, run.memory_gb_s, run.note)
        for number, run in enumerate(report.runs, 1)
    ]
    lines = [format_table(header, rows), ""]
    if result.settings:
        lines += [
            "Measured, baseline against confirmation:",
            *format_before_after(
                (result.baseline_runtime_s, result.best_runtime_s),
                (result.baseline_memory_gb_s, result.best_memory_gb_s),
            ),
            f"  output   {report.output}",
            "",
            "Settings:",
            format_flags(result.settings),
            "",
            *_format_instructions(report),
            "",
            *format_reason_list(result.reasons),
        ]
    else:
        lines += wrap_paragraph(
            f"Nothing was confirmed to beat the baseline ({result.baseline_runtime_s:.1f} s, "
            f"measured) beyond noise ({result.noise:.0%}). Change nothing."
        )
    lines += format_deadline_notice(report.deadline_s, result.best_runtime_s)
    return "\n".join([*lines, *format_locked_keys(result.locked_keys)])


def _format_instructions(report: TuningReport) -> list[str]:
    """Return how to apply the settings to this kind of command."""
    if job := report.managed_job:
        run_command = f"`mrtune run --name {shlex.quote(report.job_name)}`"
        if job.status is JobStatus.TUNED:
            return wrap_paragraph(
                f"{run_command} applies them from now on, to the same code with the same --allow. "
                "A daemon under another account first reads these runs from the history."
            )
        return wrap_paragraph(f"{run_command} does not apply them. {job.reason}")
    if is_single_job_command(report.command):
        instruction = "Put them before the job's own arguments. If the driver ignores -D"
    elif get_program_name(report.command) in _HIVE_PROGRAMS:
        instruction = "`mrtune export --format hive` prints them as SET lines. Otherwise"
    else:
        instruction = "Add them to each line that starts a job, not to this command. Otherwise"
    lines = wrap_paragraph(
        f"{instruction}, add them to the site files of a HADOOP_CONF_DIR of its own."
    )
    if report.settings_path:
        lines.append(f"As XML: {report.settings_path}")
    return lines
