"""Terminal output of `route learn`."""

import math
from collections import defaultdict

from tuner.routing.options import Mode
from tuner.routing.summary import RoutingSummary
from tuner.terminal.formatting import format_table, wrap_paragraph

_EVENT_WIDTH = 28


def format_routing_summary(summary: RoutingSummary) -> str:
    cost_source = f"costs from `{summary.cost}`" if summary.cost else "no costs, so each costs 1"
    lines = [*_format_forwarding_tables(summary), ""]
    lines += wrap_paragraph(
        f"{summary.routers} routers, {summary.links:,} links, {cost_source}. "
        f"{summary.mode.capitalize()} DQN with the {summary.reward} reward, simulated."
    )
    lines += ["", _format_phase_table(summary), ""]
    if summary.mode == Mode.DISTRIBUTED:
        rows = [
            (_truncate_event(phase.event), phase.messages, phase.lost, phase.bytes)
            for phase in summary.phases
        ]
        lines += [format_table(("event", "messages", "lost", "bytes"), rows), ""]
    last_phase = summary.phases[-1]
    total = f"{last_phase.shortest:,} of {last_phase.reachable:,} next hops agree with Dijkstra."
    if summary.unreachable:
        total += f" Unreachable pairs: {len(summary.unreachable):,}."
    return "\n".join(lines + wrap_paragraph(total))


def _format_forwarding_tables(summary: RoutingSummary) -> list[str]:
    def format_router(name: str) -> str:
        return f"{name} ({summary.labels[name]})" if name in summary.labels else name

    unreachable_by_router = defaultdict(list)
    for router, destination in summary.unreachable:
        unreachable_by_router[router].append(destination)
    lines = []
    for router, next_hops in summary.next_hop.items():
        destinations_by_heading = defaultdict(list)
        for destination, next_hop in next_hops.items():
            destinations_by_heading[f"via {format_router(next_hop)} to"].append(destination)
        if unreachable_by_router[router]:
            destinations_by_heading["unreachable:"] = unreachable_by_router[router]
        lines += wrap_paragraph(f"Router {format_router(router)}")
        for heading, destinations in destinations_by_heading.items():
            first_line, *other_lines = wrap_paragraph(f"{heading} {', '.join(destinations)}", 6)
            lines += [first_line[4:], *other_lines]  # a hanging indent
    return lines


def _truncate_event(event: str) -> str:
    return event if len(event) <= _EVENT_WIDTH else f"...{event[3 - _EVENT_WIDTH :]}"


def _format_phase_table(summary: RoutingSummary) -> str:
    pair_count = summary.routers * (summary.routers - 1)
    rows = [
        (
            _truncate_event(phase.event),
            phase.rounds,
            round(1000 * phase.learning_s),
            math.floor(1000 * phase.agreement) / 10,  # 100 only if all pairs agree
            phase.loops,
            pair_count - phase.reachable,
        )
        for phase in summary.phases
    ]
    return format_table(("event", "rounds", "CPU ms", "% shortest", "loops", "unreachable"), rows)
