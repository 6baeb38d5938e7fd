"""The text output of `mrtune validate`."""

from tuner.oneshot.comparison import MAX_PAIR_COUNT, Comparison, OutputVerdict
from tuner.terminal.formatting import format_before_after, format_flags, wrap_paragraph


def format_comparison(comparison: Comparison) -> str:
    lines = ["Settings:", format_flags(comparison.settings), ""]
    if measured := comparison.measurement:
        gain = measured.objective_gain
        low, high = gain.interval
        lines += [
            f"Measured, in {len(comparison.runs) // 2} alternating pairs:",
            *format_before_after(
                (measured.baseline_runtime_s, measured.advised_runtime_s),
                (measured.baseline_memory_gb_s, measured.advised_memory_gb_s),
            ),
            f"  gain     {gain.mean:.0%} (95% interval: {low:.0%} to {high:.0%})",
            f"  output   {measured.output}",
            "",
        ]
    if comparison.is_made_elsewhere:
        lines += wrap_paragraph(
            "This advice was made from another run's history. The gain here is not the gain on "
            "that cluster: this shows only whether the settings are accepted, the job succeeds, "
            "and, with {output}, the output is equal."
        )
    return "\n".join([*lines, *wrap_paragraph(_describe_verdict(comparison))])


def _describe_verdict(comparison: Comparison) -> str:
    measured = comparison.measurement
    if comparison.problems or measured is None:
        return f"Not valid: {'; '.join(comparison.problems)}."
    gain = measured.objective_gain
    if gain.is_established or comparison.is_made_elsewhere:
        return "Valid."
    shown = "The output is equal" if measured.output is OutputVerdict.EQUAL else "The job succeeds"
    if gain.required_pair_count:
        remedy = f"At this spread, --pairs {gain.required_pair_count} would settle it."
    else:
        remedy = f"At this spread, not even {MAX_PAIR_COUNT} pairs would settle it."
    return f"{shown}, but the gain is not established: its interval includes zero. {remedy}"
