"""Time every command on a small input, and on ten times the usual one. Keep the machine idle.

python -m benchmarks.speed [--inputs DIRECTORY] [WORD...]    (only the rows that contain a WORD)
"""

import argparse
import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.command_inputs import (
    generate_cluster_file,
    generate_histories,
    generate_job,
    generate_site_files,
    generate_state,
    generate_trace,
)
from simulator.hadoop.permissions import PERMISSIONS
from simulator.mapreduce.model import Profile
from simulator.mapreduce.workloads.builtin import CLUSTER, build_builtin_profile
from tuner.engines.mapreduce.safety.constraints import build_guard
from tuner.terminal.formatting import format_table, report_progress

MRTUNE = str(Path(sys.executable).with_name("mrtune"))
STORED_JOB = "0" * 12
# A child's peak memory is never less than its parent's size, so a small parent starts it.
_MEASURING_SCRIPT = """import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss // 1024)
sys.exit(os.waitstatus_to_exitcode(status))"""


class Case(NamedTuple):
    command: str
    unit: str = ""
    sizes: tuple[int, ...] = (0,)
    arguments: Callable[[int], str] = lambda size: ""


def _define_store_case(command: str, arguments: str = "") -> Case:
    return Case(command, "stored jobs", (10, 1000), lambda jobs: arguments)


def _define_site_case(command: str, arguments: str) -> Case:
    return Case(command, "site keys", (30, 3000), lambda keys: arguments)


def _build_terasort_arguments(nodes: int) -> str:
    size = f"--size {nodes * 2.4}GB -D mapreduce.job.reduces={nodes * 4 // 5}"
    return f"--workload terasort {size} --cluster {generate_cluster_file(nodes)}"


def _generate_recurring_runs(run_count: int) -> str:
    return generate_histories(run_count, run_count // 20)


CASES = (
    Case("--help"),
    Case("inspect", "tasks", (20, 10_000), generate_job),
    Case("advise", "tasks", (20, 10_000), generate_job),
    Case("report", "tasks", (20, 10_000), generate_job),
    Case("simulate", "tasks", (20, 10_000), lambda tasks: f"--history {generate_job(tasks)}"),
    Case("simulate", "nodes", (5, 5000), _build_terasort_arguments),
    Case("inspect", "runs", (20, 2000), _generate_recurring_runs),
    Case("advise", "runs", (20, 2000), _generate_recurring_runs),
    Case("report", "runs", (20, 2000), _generate_recurring_runs),
    Case("apply", "runs", (20, 2000), lambda runs: f"{_generate_recurring_runs(runs)} --dry-run"),
    Case("advise", "distinct jobs", (20, 2000), lambda jobs: generate_histories(jobs, jobs)),
    Case("tune --workload", arguments=lambda _: "index"),
    Case("train", "rounds", (1,), lambda rounds: f"--rounds {rounds} --output {time.time_ns()}"),
    Case("apply", "site keys", (30, 3000), lambda _: f"{generate_job(20)} -y -D io.sort.factor=20"),
    _define_site_case("rollback", "--yes"),  # of the row above
    _define_site_case("doctor --offline", ""),
    _define_site_case("daemon --check", ""),
    _define_site_case("run", "-- true"),
    _define_store_case("jobs"),
    _define_store_case("report"),
    *(
        _define_store_case(command, STORED_JOB)
        for command in ("show", "export", "pause", "resume", "reset")
    ),
    Case("deploy-files", arguments=lambda _: "files"),
    Case("sandbox status"),
    Case("sandbox down"),
    Case(
        "flows evaluate",
        "packets",
        (10_000, 2_000_000),
        lambda n: f"{generate_trace(n)} --capacity 92",
    ),
    Case("route learn", "routers", (20, 200), lambda routers: f"gabriel/{routers}/0"),
)
# These need a real Hadoop or switch. The value says where each is timed.
COMMANDS_TIMED_ELSEWHERE = {
    "tune": "benchmarks.peers",
    "validate": "as long as its runs, which benchmarks.peers times",
    "daemon": "benchmarks.service_scale",
    "sandbox up": "docs/sandbox.md",
    "sandbox exec": "it executes its command, after the work of `sandbox status`",
    "flows control": "benchmarks.flows_switch",
    "route control": "benchmarks.routing_switches",
}


def measure_case(case: Case, size: int) -> tuple[float, int]:
    """Return the seconds that `case` takes, and the peak MB of its largest process."""
    command = [MRTUNE, *shlex.split(f"{case.command} {case.arguments(size)}")]
    variables = {
        "MRTUNE_HOME": generate_state(size if case.unit == "stored jobs" else 1),
        "HADOOP_CONF_DIR": generate_site_files(size if case.unit == "site keys" else 30),
    }
    result = subprocess.run(
        [sys.executable, "-S", "-c", _MEASURING_SCRIPT, *command],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{result.stderr}")
    seconds, megabytes = result.stdout.split()
    return float(seconds), int(megabytes)


def measure_row(case: Case) -> tuple:
    """Return the table row of `case`. The large input's cells are empty if it has one size."""
    sizes = " and ".join(f"{size:,}" for size in case.sizes if size)
    cells = []
    for size in case.sizes:
        seconds, peak_mb = measure_case(case, size)
        cells += [f"{seconds:7.2f}", peak_mb]
    if len(case.sizes) == 1:
        cells += [None, None]
    return (case.command, f"{sizes} {case.unit}", *cells)


def measure_simulator() -> list[tuple]:
    """Return table rows of the simulator's throughput on one core, for a job of 100 maps."""
    profile = build_builtin_profile("index")
    profile = replace(profile, workload=profile.workload.scale_input(100 / 16))
    space = build_guard([profile.workload], CLUSTER, PERMISSIONS).space
    cores = os.sched_getaffinity(0)
    rows = []
    os.sched_setaffinity(0, {min(cores)})
    for name, simulate, count in (
        ("time and memory", Profile.predict, 200_000),
        ("range", Profile.estimate_uncertainty, 2000),
    ):
        batch = space.build_batch(space.sample_candidates(np.random.default_rng(0), count))
        start = time.perf_counter()
        simulate(profile, CLUSTER, batch)
        seconds = time.perf_counter() - start
        tracemalloc.start()
        simulate(profile, CLUSTER, batch)
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        rows.append((f"{name}: {count / seconds:,.0f} settings a second", seconds, peak))
    os.sched_setaffinity(0, cores)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], metavar="WORD")
    parser.add_argument("--inputs", metavar="DIRECTORY", help="keep the generated inputs there")
    arguments = parser.parse_args()
    rows = []

    def is_selected(label: str) -> bool:
        return any(word in label for word in arguments.words)

    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(arguments.inputs or scratch):
        for case in CASES:
            label = f"{case.command} {case.unit}"
            if is_selected(label):
                report_progress(label)
                rows.append(measure_row(case))
    print("Measured, as whole processes.")
    print(format_table(("Command", "Input", "Small s", "MB", "Large s", "MB"), rows))
    for command, source in COMMANDS_TIMED_ELSEWHERE.items():
        if is_selected(command):
            print(f"{command}: {source}")
    if is_selected("simulator"):
        print(f"\n{format_table(('The simulator', 'Seconds', 'Peak MB'), measure_simulator())}")


if __name__ == "__main__":
    main()
