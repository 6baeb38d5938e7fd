"""How much each cluster-wide default can slow a job, in the simulator.

python -m benchmarks.defaults_slowdown [JOB_COUNT]

The jobs are synthetic, and range from short to long, small to large, and one node to 200.
"""

import argparse
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simulator.hadoop.cluster import Cluster
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.parameter import Settings
from simulator.mapreduce.model import Profile
from simulator.mapreduce.settings_batch import build_batch
from simulator.mapreduce.workloads.synthetic import draw_command
from simulator.modelling.batch import Array
from tuner.terminal.formatting import format_table

_CHANGES: list[Settings] = [
    {"map_quick_jit": True, "reduce_quick_jit": True},
    {"master_quick_jit": True},
    {"map_vcores": 4},
    {"slowstart": 0.8},
    {"spill_percent": 0.99},
    {"compress": True, "codec": "snappy"},
    {"parallel_copies": 20},
    {"map_speculative": False, "reduce_speculative": False},
    {"heartbeat_ms": 100},
    {"sort_factor": 100},
]


class SyntheticJob(NamedTuple):
    profile: Profile
    cluster: Cluster


def draw_jobs(count: int) -> list[SyntheticJob]:
    generator = np.random.default_rng(0)
    commands = (draw_command(generator) for _ in range(count))
    return [SyntheticJob(profiles[0], cluster) for profiles, cluster in commands]


def compute_runtime_ratios(jobs: Sequence[SyntheticJob], all_changes: Sequence[Settings]) -> Array:
    """Return the runtime over that under Hadoop's defaults, by job (row) and change (column)."""
    defaults = {name: PARAMETERS[name].default for changes in all_changes for name in changes}
    batch = build_batch([defaults, *({**defaults, **changes} for changes in all_changes)])
    runtimes_s = np.array([profile.predict(cluster, batch).runtime_s for profile, cluster in jobs])
    return runtimes_s[:, 1:] / runtimes_s[:, :1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job_count", type=int, nargs="?", default=600)
    jobs = draw_jobs(parser.parse_args().job_count)
    slowdowns = compute_runtime_ratios(jobs, _CHANGES) - 1
    is_single_node = np.array([job.cluster.node_count == 1 for job in jobs])
    rows = [
        (
            " ".join(f"{name}={value}" for name, value in changes.items()),
            f"{column.max():+z.0%}",
            f"{column[is_single_node].max():+z.0%}",
        )
        for changes, column in zip(_CHANGES, slowdowns.T, strict=True)
    ]
    print(format_table(("Change", "Worst job", "On one node"), rows))


if __name__ == "__main__":
    main()
