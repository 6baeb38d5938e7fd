"""The text output of `mrtune tune --workload`."""

from tuner.oneshot.simulated_session import SimulatedTuning
from tuner.terminal.formatting import format_before_after, format_deadline_notice, format_flags


def format_simulated_tuning(result: SimulatedTuning) -> str:
    lines = [
        f"Simulated, with no real run, from {result.baseline}:",
        *format_before_after(
            (result.baseline_runtime_s, result.best_runtime_s),
            (result.baseline_memory_gb_s, result.best_memory_gb_s),
        ),
        "",
        format_flags(result.settings),
        *format_deadline_notice(result.deadline_s, result.best_runtime_s),
    ]
    return "\n".join(lines)
