"""The text of `mrtune simulate`."""

from tuner.engines.mapreduce.simulation import Performance, Simulation
from tuner.terminal.bottlenecks import describe_bottlenecks
from tuner.terminal.formatting import format_list_item, format_size, format_table, wrap_paragraph

_PHASE_LABELS = {
    "submission": "Queue, and ApplicationMaster launch",
    "setup": "Job setup",
    "allocation": "Waiting for containers",
    "maps": "Maps",
    "reduces": "Reducers, after the last map",
    "commit": "Commit",
}


def format_simulation(simulation: Simulation) -> str:
    notes = [line for note in simulation.notes for line in wrap_paragraph(note)]
    causes = [line for cause in simulation.failure_causes for line in format_list_item(cause)]
    performance = simulation.performance
    if performance is None:
        return "\n".join([*notes, "The job would fail (simulated):", *causes])
    low_s, high_s = performance.runtime_range_s
    return "\n".join(
        [
            *notes,
            *wrap_paragraph(_format_title(simulation)),
            f"  runtime          {performance.runtime_s:,.1f} s "
            f"(80% range: {low_s:,.1f} to {high_s:,.1f})",
            f"  memory           {performance.memory_gb_s:,.0f} GB-s",
            f"  spilled records  {simulation.counters['SPILLED_RECORDS']:,}",
            f"  risk of failure  {simulation.failure_risk:.0%}",
            *causes,
            "",
            _format_phase_table(performance),
            *wrap_paragraph(describe_bottlenecks(performance.bottlenecks)),
            "",
            _format_cpu_table(performance),
        ]
    )


def _format_title(simulation: Simulation) -> str:
    input_bytes = simulation.counters["BYTES_READ"]
    input_size = format_size(input_bytes) if input_bytes else "no recorded input"
    title = (
        f"Simulated: {input_size} on {simulation.node_count:,} node(s), in "
        f"{simulation.map_count:,} map(s) and {simulation.reduce_count:,} reducer(s)"
    )
    return f"{title}, as an uber job" if simulation.uber else title


def _format_phase_table(performance: Performance) -> str:
    rows = [
        (_PHASE_LABELS[name], seconds, round(100 * seconds / performance.runtime_s))
        for name, seconds in performance.phases_s.items()
    ]
    return format_table(("Where time goes", "Seconds", "%"), rows)


def _format_cpu_table(performance: Performance) -> str:
    rows = [
        (kind, cpu.jvm_start, cpu.user_code, cpu.sorting_and_moving)
        for kind, cpu in performance.task_cpu_s.items()
    ]
    return format_table(("CPU seconds", "JVM start", "User code", "Sorting and moving"), rows)
