"""Trains one agent through a sequence of phases, and compares its tables with Dijkstra's."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from simulator.routing.messages import MessageStats
from simulator.routing.network import Array
from simulator.routing.reference_routes import PairCounts, ReferenceRoutes
from tuner.routing.agent_config import AgentConfig, check_cost_range
from tuner.routing.link_events import Phase

_PROGRESS_INTERVAL_S = 2
# An evaluation costs as much as a round, so the interval grows by 1 round in this many.
_CURVE_RESOLUTION = 20


@dataclass(frozen=True)
class PhaseResult:
    phase: Phase
    table: Array
    is_unreachable: Array  # by router and destination
    pair_counts: PairCounts
    round_count: int
    curve: dict[int, float]  # the agreement, by round
    learning_s: float  # CPU time, without the evaluations
    message_stats: MessageStats


def run_scenario(
    phases: Sequence[Phase],
    config: AgentConfig,
    report_progress: Callable[[str], None] | None = None,
) -> list[PhaseResult]:
    network_states = [phase.network for phase in phases]
    check_cost_range(network_states)
    last_report_time = time.monotonic()
    start_cpu_s = time.process_time()
    agent = config.create_agent(network_states)
    learning_s = time.process_time() - start_cpu_s  # counted in the first phase
    results = []
    for phase in phases:
        reference = ReferenceRoutes(phase.network)
        curve = {}
        next_evaluated_round = 1
        start_cpu_s = time.process_time()
        for round_count, table in enumerate(agent.run_rounds(phase.network), 1):
            learning_s += time.process_time() - start_cpu_s
            if round_count >= next_evaluated_round:
                agreement = reference.evaluate_table(table).agreement
                curve[round_count] = agreement
                next_evaluated_round = round_count + round_count // _CURVE_RESOLUTION
            if report_progress and time.monotonic() - last_report_time > _PROGRESS_INTERVAL_S:
                report_progress(f"{phase.event}: round {round_count}, {agreement:.1%} shortest")
                last_report_time = time.monotonic()
            start_cpu_s = time.process_time()
        pair_counts = reference.evaluate_table(table)
        curve[round_count] = pair_counts.agreement
        results.append(
            PhaseResult(
                phase=phase,
                table=table,
                is_unreachable=reference.is_unreachable,
                pair_counts=pair_counts,
                round_count=round_count,
                curve=curve,
                learning_s=learning_s,
                message_stats=agent.pop_message_stats(),
            )
        )
        learning_s = 0
    return results
