"""The result of `route learn`. The field names are its JSON keys."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from connectors.topology import Topology
from simulator.routing.network import NO_LINK
from tuner.routing.agent_config import AgentConfig
from tuner.routing.options import Mode, RewardName
from tuner.routing.scenario import PhaseResult


@dataclass(frozen=True)
class PhaseSummary:
    event: str
    rounds: int
    learning_s: float
    agreement: float
    reachable: int
    delivered: int
    shortest: int
    loops: int
    dead_ends: int
    messages: int
    bytes: int
    lost: int
    curve: list[tuple[int, float]]  # a round and its agreement


@dataclass(frozen=True)
class RoutingSummary:
    """`agreement`, `next_hop` and `unreachable` are those of the last phase."""

    mode: Mode
    reward: RewardName
    routers: int
    links: int
    cost: str | None  # the name of the attribute
    agreement: float
    next_hop: dict[str, dict[str, str]]  # by router and destination
    unreachable: list[tuple[str, str]]  # a router and a destination
    labels: dict[str, str]  # by router, where the label differs from the name
    phases: list[PhaseSummary]


def summarize_scenario(
    topology: Topology, config: AgentConfig, results: Sequence[PhaseResult]
) -> RoutingSummary:
    names = topology.names
    last_result = results[-1]
    target_names = [names[router] for router in last_result.phase.network.targets]
    next_hops = {}
    for router, links in zip(names, last_result.table.tolist(), strict=True):
        next_hops[router] = {
            destination: target_names[link]
            for destination, link in zip(names, links, strict=True)
            if link != NO_LINK
        }
    unreachable_pairs = [
        (names[router], names[destination])
        for router, destination in np.argwhere(last_result.is_unreachable).tolist()
    ]
    labels = zip(names, topology.labels, strict=True)
    return RoutingSummary(
        mode=config.mode,
        reward=config.reward_name,
        routers=len(names),
        links=len(topology.links),
        cost=topology.cost_name,
        agreement=last_result.pair_counts.agreement,
        next_hop=next_hops,
        unreachable=unreachable_pairs,
        labels={name: label for name, label in labels if label != name},
        phases=[_summarize_phase(result) for result in results],
    )


def _summarize_phase(result: PhaseResult) -> PhaseSummary:
    pair_counts = result.pair_counts
    return PhaseSummary(
        event=result.phase.event,
        rounds=result.round_count,
        learning_s=round(result.learning_s, 4),
        agreement=pair_counts.agreement,
        reachable=pair_counts.reachable,
        delivered=pair_counts.delivered,
        shortest=pair_counts.shortest,
        loops=pair_counts.loops,
        dead_ends=pair_counts.dead_ends,
        messages=result.message_stats.message_count,
        bytes=result.message_stats.byte_count,
        lost=result.message_stats.lost_count,
        curve=list(result.curve.items()),
    )
