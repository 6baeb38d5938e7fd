"""Simulates learning times, RLR-T's experiments under each reward, and the Topology Zoo.

python -m benchmarks.routing [times] [paper] [loss] [zoo] [large]
"""

import math
import sys
import time
from dataclasses import replace
from itertools import product
from statistics import median

import numpy as np

from connectors.topology import Link, Topology, read_topology
from connectors.topology.sources import list_topohub_files
from simulator.routing.messages import LinkImpairments
from simulator.routing.reference_routes import ReferenceRoutes, compute_distances
from tuner.routing.agent_config import AgentConfig
from tuner.routing.link_events import Phase, build_network, build_phases
from tuner.routing.options import Mode, RewardName
from tuner.routing.scenario import PhaseResult, run_scenario
from tuner.terminal.formatting import format_table

SEEDS = range(5)
EARTH_RADIUS_KM = 6371
# The paper specifies neither its added routers nor its 8-node graph, so these are substitutes.
ADDED_ROUTERS = {  # the longitude and latitude, and the neighbors
    "Las Vegas": ((-115.14, 36.17), ("Los Angeles", "Salt Lake City")),
    "Nashville": ((-86.78, 36.16), ("St Louis", "Atlanta")),
    "Minneapolis": ((-93.27, 44.98), ("Chicago", "Kansas City")),
}
TWO_COMPONENT_LINKS = ((0, 1), (0, 2), (1, 2), (1, 3), (2, 4), (3, 4), (5, 6), (5, 7), (6, 7))
JOINING_LINKS = ((3, 5), (4, 7))


def compute_distance_km(start: tuple[float, float], end: tuple[float, float]) -> float:
    x1, y1, x2, y2 = map(math.radians, (*start, *end))
    cosine = math.sin(y1) * math.sin(y2) + math.cos(y1) * math.cos(y2) * math.cos(x2 - x1)
    return EARTH_RADIUS_KM * math.acos(cosine)


def build_extended_savvis() -> Topology:
    savvis = read_topology("topozoo/Savvis")
    names = [*savvis.labels, *ADDED_ROUTERS]
    links = list(savvis.links)
    for name, (position, neighbor_names) in ADDED_ROUTERS.items():
        for neighbor in map(names.index, neighbor_names):
            distance_km = compute_distance_km(position, savvis.positions[neighbor])
            links.append(Link(names.index(name), neighbor, distance_km))
    return Topology(names, names, links, "km")


def build_join_phases(seed: int) -> list[Phase]:
    rng = np.random.default_rng(seed)
    names = list("01234567")
    pairs = TWO_COMPONENT_LINKS + JOINING_LINKS
    links = [Link(source, target, float(rng.integers(1, 11))) for source, target in pairs]
    changes = [f"{source},{target},down" for source, target in JOINING_LINKS]
    joined, *_, partitioned = build_phases(Topology(names, names, links, "cost"), changes)
    return [partitioned, joined]


def build_reweight_phases(seed: int) -> list[Phase]:
    rng = np.random.default_rng(seed)
    savvis = build_extended_savvis()
    links = [link._replace(cost=rng.uniform(100, 1500)) for link in savvis.links]
    return build_phases(savvis, []) + build_phases(replace(savvis, links=links), [])


def build_failure_phases(topology: Topology, seed: int) -> list[Phase]:
    link = topology.links[np.random.default_rng(seed).integers(len(topology.links))]
    change = f"{topology.names[link.source]},{topology.names[link.target]},down"
    return build_phases(topology, [change])


def compute_median_ms(results: list[PhaseResult]) -> float:
    return 1000 * median(result.learning_s for result in results)


def compute_agreement_percent(results: list[PhaseResult], aggregate=median) -> float:
    return math.floor(1000 * aggregate(result.pair_counts.agreement for result in results)) / 10


def measure_learning_times() -> str:
    topologies_by_name = {
        "Savvis plus three": [build_extended_savvis() for _ in SEEDS],
        "germany50": [read_topology("sndlib/germany50") for _ in SEEDS],
        "gabriel/100": [read_topology(f"gabriel/100/{seed}") for seed in SEEDS],
    }
    rows = []
    for (name, topologies), mode in product(topologies_by_name.items(), Mode):
        runs = [
            run_scenario(build_failure_phases(topologies[seed], seed), AgentConfig(mode, seed=seed))
            for seed in SEEDS
        ]
        cold_results, failure_results = map(list, zip(*runs, strict=True))
        start_cpu_s = time.process_time()
        for result in cold_results:
            compute_distances(result.phase.network)
        dijkstra_ms = 1000 * (time.process_time() - start_cpu_s) / len(cold_results)
        times_ms = map(compute_median_ms, (cold_results, failure_results))
        worst_percent = compute_agreement_percent(cold_results + failure_results, min)
        rows.append((name, mode, *times_ms, worst_percent, dijkstra_ms))
    return format_table(("graph", "mode", "cold ms", "failure ms", "worst %", "Dijkstra ms"), rows)


def run_paper_experiments() -> str:
    experiments = {"joined": build_join_phases, "reweighted": build_reweight_phases}
    rows = []
    for name, mode, reward_name in product(experiments, Mode, RewardName):
        runs = []
        for seed in SEEDS:
            phases = experiments[name](seed)
            config = AgentConfig(mode, reward_name, seed)
            runs.append(run_scenario(phases, config) + run_scenario(phases[1:], config))
        initial, warm, cold = map(list, zip(*runs, strict=True))
        percentages = map(compute_agreement_percent, (initial, warm))
        times_ms = map(compute_median_ms, (initial, warm, cold))
        rows.append((name, mode, reward_name, *percentages, *times_ms))
    header = ("change", "mode", "reward", "%", "% after", "ms", "warm ms", "cold ms")
    return format_table(header, rows)


def measure_message_loss() -> str:
    phases = build_phases(read_topology("sndlib/germany50"), [])
    rows = []
    for loss, delay in ((0, 0), (0.1, 1), (0.5, 5)):
        config = AgentConfig(Mode.DISTRIBUTED, impairments=LinkImpairments(loss, delay))
        results = [run_scenario(phases, replace(config, seed=seed))[0] for seed in SEEDS]
        round_count = median(result.round_count for result in results)
        message_count = median(result.message_stats.message_count for result in results)
        byte_count = median(result.message_stats.byte_count for result in results)
        worst_percent = compute_agreement_percent(results, min)
        rows.append((loss, delay, round_count, message_count, byte_count, worst_percent))
    return format_table(("loss", "delay", "rounds", "messages", "bytes", "worst %"), rows)


def measure_topology_zoo() -> str:
    networks = []
    for name in list_topohub_files():
        if name.startswith("topozoo/"):
            network = build_network(read_topology(name))
            if network.router_count <= 100 and not ReferenceRoutes(network).is_unreachable.any():
                networks.append(network)
    rows = []
    for mode in Mode:
        results = [run_scenario([Phase("", network)], AgentConfig(mode))[0] for network in networks]
        totals = np.sum([result.pair_counts for result in results], axis=0).tolist()
        reachable, delivered, shortest, loops, _ = totals
        max_ms = 1000 * max(result.learning_s for result in results)
        rows.append((mode, len(results), reachable, delivered, shortest, loops, max_ms))
    header = ("mode", "graphs", "pairs", "delivered", "shortest", "loops", "max ms")
    return format_table(header, rows)


def measure_large_networks() -> str:
    names = [str(router) for router in range(500)]
    chain_links = [Link(router, router + 1, 1 + router % 7) for router in range(499)]
    topologies = {
        "gabriel/500/0": read_topology("gabriel/500/0"),
        "chain of 500": Topology(names, names, chain_links, "cost"),
    }
    rows = []
    for (name, topology), mode in product(topologies.items(), Mode):
        (result,) = run_scenario(build_phases(topology, []), AgentConfig(mode))
        agreement_percent = compute_agreement_percent([result])
        rows.append((name, mode, result.round_count, result.learning_s, agreement_percent))
    return format_table(("graph", "mode", "rounds", "s", "%"), rows)


def main() -> None:
    parts = {
        "times": measure_learning_times,
        "paper": run_paper_experiments,
        "loss": measure_message_loss,
        "zoo": measure_topology_zoo,
        "large": measure_large_networks,
    }
    for name in sys.argv[1:] or parts:
        print(parts[name](), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
