"""`mrtune flows`: which rules an OpenFlow switch should hold."""

import json
from collections.abc import Collection, Iterable
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simulator.errors import UsageError
from tuner.cli.extras import require_networks_extra
from tuner.cli.options import Json, parse_seconds

if TYPE_CHECKING:
    from simulator.flows.traffic import PacketBatch
    from tuner.flows.policies import PolicyName

_MAX_CAPACITY = 1_000_000
_BUILT_IN_TRACE = "paper"

app = typer.Typer(help="Learn which rules an OpenFlow switch should hold.", no_args_is_help=True)


class MatchFields(StrEnum):
    PAIR = "pair"
    CONNECTION = "connection"


CapacityOption = Annotated[int, typer.Option(metavar="N", help="How many rules the table holds.")]
MatchOption = Annotated[
    MatchFields,
    typer.Option(help="A rule for each pair of IP addresses, or each protocol and ports too."),
]


@app.command("evaluate")
def evaluate_trace(
    trace: Annotated[
        str,
        typer.Argument(
            metavar="TRACE",
            help="A pcap or pcapng, a CSV of time,rule, or `paper` for the published traffic mix.",
        ),
    ],
    capacity: CapacityOption,
    match: MatchOption = MatchFields.PAIR,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Only dqn, polled_lru, lru, idle_timeout, burst_lfu or belady. "
            "Repeat it, or use commas.",
        ),
    ] = None,
    published: Annotated[
        str | None,
        typer.Option(
            metavar="SPAN", help="Also run the published method, with this observation time: 5m."
        ),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, metavar="N", help="The random seed of the `paper` traffic.")
    ] = 0,
    as_json: Json = False,
) -> None:
    """Count the packet-ins of each policy on a trace.

    \b
    Example:
      mrtune flows evaluate office.pcap --capacity 512
    """
    from tuner.flows.evaluation import evaluate_policies
    from tuner.flows.policies import PolicyName
    from tuner.flows.text import format_evaluation
    from tuner.terminal.formatting import report_progress

    _check_capacity(capacity)
    observation_s = parse_seconds("--published", published) if published else None
    policy_names = list(PolicyName)
    if policy:
        policy_names = [_parse_policy(text, policy_names) for text in ",".join(policy).split(",")]
    packets = _open_trace(trace, match, seed)
    evaluation = evaluate_policies(packets, policy_names, capacity, report_progress)
    # The built-in trace has neither attribute.
    evaluation.skipped = getattr(packets, "skipped_count", 0)
    evaluation.cut_off = getattr(packets, "is_truncated", False)
    if evaluation.cut_off:
        report_progress(f"{trace} is truncated within a packet; the earlier ones were replayed.")
    if observation_s:
        from tuner.flows.paper_method import evaluate_published_method

        report_progress("Running the published method")
        packets = _open_trace(trace, match, seed)
        evaluation.published = evaluate_published_method(packets, capacity, observation_s)
    if as_json:
        document = {key: value for key, value in asdict(evaluation).items() if value is not None}
        typer.echo(json.dumps(document))
    else:
        typer.echo(format_evaluation(evaluation))


@app.command("control")
def control_switches(
    capacity: CapacityOption,
    match: MatchOption = MatchFields.PAIR,
    policy: Annotated[
        str, typer.Option(metavar="dqn|polled_lru", help="The eviction policy.")
    ] = "dqn",
    listen: Annotated[
        str, typer.Option(metavar="[HOST:]PORT", help="The address that switches connect to.")
    ] = "127.0.0.1:6653",
    as_json: Json = False,
) -> None:
    """Forward traffic on OpenFlow 1.3 switches, and manage their tables, until stopped.

    \b
    Example:
      mrtune flows control --capacity 512
      ovs-vsctl set-controller br0 tcp:127.0.0.1:6653
    """
    with require_networks_extra():
        from connectors.openflow import run_server
    from tuner.flows.controller import FlowController
    from tuner.flows.policies import CONTROLLER_POLICY_FACTORIES
    from tuner.flows.text import format_control_summary
    from tuner.terminal.formatting import report_progress

    _check_capacity(capacity)
    create_policy = CONTROLLER_POLICY_FACTORIES[_parse_policy(policy, CONTROLLER_POLICY_FACTORIES)]
    create_policy(capacity)  # imports torch now, and not while a switch waits
    match_ports = match is MatchFields.CONNECTION
    controller = FlowController(capacity, create_policy, match_ports, report_progress)
    run_server(controller, listen, report_progress)
    summary = controller.build_summary()
    typer.echo(json.dumps(asdict(summary)) if as_json else format_control_summary(summary))


def _check_capacity(capacity: int) -> None:
    if not 1 <= capacity <= _MAX_CAPACITY:
        raise UsageError(f"--capacity is from 1 to {_MAX_CAPACITY:,} rules; not {capacity}")


def _parse_policy(text: str, allowed_names: Collection[PolicyName]) -> PolicyName:
    from tuner.flows.policies import PolicyName

    name = text.strip().lower().replace("-", "_")
    if name == PolicyName.LRU and name not in allowed_names:  # a controller can only poll
        name = PolicyName.POLLED_LRU
    if name not in allowed_names:
        raise UsageError(f"--policy takes {', '.join(allowed_names)}; not {text!r}")
    return PolicyName(name)


def _open_trace(trace: str, match: MatchFields, seed: int) -> Iterable[PacketBatch]:
    from simulator.flows.traffic import TrafficMix

    if trace == _BUILT_IN_TRACE:
        return TrafficMix().generate_packets(seed)
    with require_networks_extra():
        from connectors.traces import Trace
    return Trace(Path(trace), match_ports=match is MatchFields.CONNECTION)
