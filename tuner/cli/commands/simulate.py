"""`mrtune simulate`: a job's predicted runtime under other settings, input or nodes."""

from typing import Annotated

import typer

from simulator.errors import JobFailedError, UsageError
from tuner.cli.options import ClusterName, Json, Workload


def simulate(
    history: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", help="A run of the job, as for `inspect`. Repeat for more."),
    ] = None,
    workload: Workload = None,
    size: Annotated[
        str | None, typer.Option("--size", metavar="SIZE", help="The input: 10GB, or 3x its own.")
    ] = None,
    cluster_name: ClusterName = None,
    definitions: Annotated[
        list[str] | None, typer.Option("-D", metavar="KEY=VALUE", help="A setting to change.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Predict a job's runtime, and show where it goes.

    \b
    Example:
      mrtune simulate --history job.jhist --size 3x -D io.sort.mb=256
    """
    import json
    from dataclasses import replace

    from simulator.hadoop.mapreduce.overrides import parse_overrides
    from simulator.mapreduce.calibration.fitting import fit_profile
    from simulator.mapreduce.workloads import builtin
    from tuner.advice.history_loader import load_named_cluster, read_one_job
    from tuner.engines.mapreduce.simulation import parse_input_factor, simulate_job
    from tuner.terminal.simulation import format_simulation

    if history and not workload:
        job, origin = read_one_job(history)
        profile = fit_profile(job.comparable_runs, origin)
    elif workload and not history:
        origin = builtin.CLUSTER
        profile = builtin.build_builtin_profile(workload)
    else:
        raise UsageError("give either --history SOURCE or --workload search|index|terasort")
    cluster = load_named_cluster(cluster_name, origin) if cluster_name else origin
    overrides, translation_notes = parse_overrides(definitions or (), cluster.node_count)
    input_factor = parse_input_factor(size, profile.workload.input.total_bytes) if size else 1
    simulation = simulate_job(profile, origin, cluster, overrides, input_factor)
    simulation = replace(simulation, notes=[*simulation.notes, *translation_notes])
    typer.echo(json.dumps(simulation.to_json()) if as_json else format_simulation(simulation))
    if simulation.performance is None:
        raise typer.Exit(JobFailedError.exit_code)
