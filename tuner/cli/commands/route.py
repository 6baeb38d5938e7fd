"""`mrtune route`: next hops learned by DQN, on a graph or on real switches."""

import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from simulator.errors import UsageError
from tuner.cli.extras import require_networks_extra
from tuner.cli.options import Json
from tuner.routing.options import Mode, RewardName

app = typer.Typer(help="Learn routes, on a graph or on OpenFlow switches.", no_args_is_help=True)

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_MAX_LOSS = 0.9
_MAX_DELAY_ROUNDS = 20

ModeOption = Annotated[
    Mode, typer.Option(help="One agent in the controller, or one for each router.")
]
DirectedOption = Annotated[
    bool | None,
    typer.Option(
        "--directed/--undirected",
        help="Whether links are directed. Default: as in the file; in a CSV, undirected.",
        show_default=False,
    ),
]


@contextmanager
def _import_libraries() -> Iterator[None]:
    """Exempt the block's imports from garbage collection, and name the extra if one fails.

    Collecting among torch's modules, at import and at exit, takes longer than the learning.
    """
    gc.disable()
    try:
        with require_networks_extra():
            yield
        gc.freeze()
    finally:
        gc.enable()


@app.command("learn")
def learn_routes(
    source: Annotated[
        str,
        typer.Argument(
            metavar="TOPOLOGY",
            help="A topohub name, GraphML, node-link JSON, or a CSV of source,target,cost.",
        ),
    ],
    mode: ModeOption = Mode.CENTRALIZED,
    reward: Annotated[
        RewardName, typer.Option(help="The published rewards miss some shortest paths.")
    ] = RewardName.CORRECTED,
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--change",
            metavar="A,B,down|up|COST",
            help="Change a link's state or cost, and continue learning. Repeatable.",
        ),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Plot the network and the learning curve: PNG, SVG or PDF."
        ),
    ] = None,
    cost: Annotated[
        str | None, typer.Option(metavar="NAME", help="The attribute or column that is the cost.")
    ] = None,
    directed: DirectedOption = None,
    loss: Annotated[
        float, typer.Option(metavar="SHARE", help=f"The message loss rate, up to {_MAX_LOSS}.")
    ] = 0,
    delay: Annotated[
        int,
        typer.Option(
            metavar="ROUNDS", min=0, max=_MAX_DELAY_ROUNDS, help="The maximum delay of a message."
        ),
    ] = 0,
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, help="The seed of the weights, losses and delays.")
    ] = 0,
    as_json: Json = False,
) -> None:
    """Learn a network's forwarding tables, and check them against Dijkstra.

    \b
    Examples:
      mrtune route learn topozoo/Savvis --plot savvis.png
      mrtune route learn links.csv --mode distributed --change A,B,down
    """
    from tuner.terminal.formatting import report_progress

    if not 0 <= loss <= _MAX_LOSS:
        raise UsageError(f"--loss takes a fraction from 0 to {_MAX_LOSS}; not {loss:g}")
    if (loss or delay) and mode is Mode.CENTRALIZED:
        raise UsageError("--loss and --delay need --mode distributed, where routers send messages")
    if plot and (plot.suffix.lower() not in _PLOT_SUFFIXES or not plot.parent.is_dir()):
        raise UsageError(f"--plot takes a .png, .svg or .pdf in an existing directory; not {plot}")
    with _import_libraries():
        from connectors.topology import read_topology
        from tuner.routing.link_events import build_phases

        topology = read_topology(source, directed, cost)
        phases = build_phases(topology, changes or ())
        # These import torch, so they follow the checks of the input.
        from simulator.routing.messages import LinkImpairments
        from tuner.routing.agent_config import AgentConfig
        from tuner.routing.scenario import run_scenario
        from tuner.routing.summary import summarize_scenario
        from tuner.routing.text import format_routing_summary

    config = AgentConfig(mode, reward, seed, LinkImpairments(loss, delay))
    results = run_scenario(phases, config, report_progress)
    summary = summarize_scenario(topology, config, results)
    typer.echo(json.dumps(asdict(summary)) if as_json else format_routing_summary(summary))
    if plot:
        from tuner.routing.plot import save_plot

        save_plot(plot, f"{source}: {mode} DQN, {reward} reward (simulated)", topology, results)


@app.command("control")
def control_switches(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The address that switches connect to.")
    ] = "127.0.0.1:6653",
    mode: ModeOption = Mode.CENTRALIZED,
    costs: Annotated[
        str | None,
        typer.Option(
            metavar="TOPOLOGY",
            help="Link costs, between bridge names or datapath ids. Default: 1 each.",
        ),
    ] = None,
    directed: DirectedOption = None,
) -> None:
    """Route on OpenFlow 1.3 switches, and relearn whenever a link goes down or up.

    Links and hosts are discovered automatically. It runs until interrupted.

    \b
    Example:
      ovs-vsctl set-controller s1 tcp:127.0.0.1:6653
      mrtune route control --costs links.csv
    """
    from tuner.terminal.formatting import report_progress

    with _import_libraries():
        from connectors.openflow import run_server
        from connectors.topology import read_topology

        topology = read_topology(costs, directed) if costs else None
        from tuner.routing.agent_config import AgentConfig
        from tuner.routing.controller import RouteController

    controller = RouteController(AgentConfig(mode), topology, report_progress)
    run_server(controller, listen, report_progress)
