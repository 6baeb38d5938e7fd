"""Real runs of the standard jobs, kept so that no benchmark repeats one.

mrtune sandbox exec -- python -m benchmarks.corpus [--runs N] [--limit N] [JOB...]

Each job gets three runs under Hadoop's defaults, and the rest under settings sampled by seed from
the guarded space with every permission. It resumes where it stopped. Keep the machine idle.
"""

import argparse
import platform
import re
import uuid
import zlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import journal
from benchmarks.jobs import JOBS
from connectors.config.reader import load_site_conf
from connectors.launch import OutputDirectory, launch_command, substitute_output
from connectors.sandbox import get_status
from connectors.yarn import Yarn
from simulator.hadoop.cluster import Cluster, NodeClass, Scheduler
from simulator.hadoop.mapreduce.effective_settings import render_settings
from simulator.hadoop.mapreduce.records import JobRun
from simulator.hadoop.permissions import PERMISSIONS
from simulator.mapreduce.calibration.fitting import fit_profile
from tuner.engines.mapreduce.safety.constraints import build_guard
from tuner.tuning.evaluator import CandidateEvaluator
from tuner.tuning.objective import Objective

CORPUS_PATH = Path(__file__).with_name("corpus.jsonl.gz")
SHORT_JOBS = ("wordcount", "terasort", "grep", "small-files", "join", "streaming")
ONE_HOST_JOBS = (*SHORT_JOBS, "secondary-sort", "cut-uniq")
TWO_HOST_JOBS = ("terasort-2", "join", "plain-wordcount", "secondary-sort-2", "sessions")
# No prior and no formula was chosen from their runs.
HELD_OUT_JOBS = ("secondary-sort", "cut-uniq", "secondary-sort-2", "sessions")
_BASELINE_INDICES = (0, 7, 14)  # spread out, so that they also show the machine's drift
# Most of the space is several times slower than the defaults, and no tuner goes there. So after
# this run index, samples are rejected if their simulated slowdown is over the maximum.
_LAST_UNFILTERED_INDEX = 2
_MAX_SAMPLE_SLOWDOWN = 1.15
_MAX_SAMPLE_SLOWDOWN_ON_HOSTS = 1.5  # where the model must tell bad settings from good ones too


@dataclass(frozen=True)
class Run:
    job: str
    machine: str
    changes: dict[str, Any]
    cluster: Cluster
    jobs: list[JobRun]
    succeeded: bool
    chosen_by: str = "seed"  # or by `tune`

    @property
    def runtime_s(self) -> float:
        return sum(job.runtime_s or 0 for job in self.jobs)


def get_machine_name(cluster: Cluster) -> str:
    """Return the label under which this machine's runs on `cluster` are recorded."""
    cpu_info = Path("/proc/cpuinfo").read_text()
    cpu_fields = re.findall(r"(?:model name|cpu family|model)\t*: (.*)", cpu_info)[:3]
    processor = " ".join(reversed(cpu_fields)) or platform.processor()
    version = ".".join(map(str, cluster.hadoop_version or ()))
    if hosts := get_status().hosts:
        return f"{processor}, Hadoop {version}, {hosts.format_options()}"
    core_count = cluster.nodes[0].cores
    return f"{processor}, {core_count} cores, Hadoop {version}, {cluster.node_count} node(s)"


def load_corpus() -> list[Run]:
    runs = []
    for row in journal.read_records(CORPUS_PATH):
        cluster = Cluster(**row["cluster"])
        cluster = replace(
            cluster,
            nodes=tuple(NodeClass(**node) for node in row["cluster"]["nodes"]),
            scheduler=Scheduler(**row["cluster"]["scheduler"]),
            hadoop_version=tuple(cluster.hadoop_version or ()),
        )
        jobs = [JobRun.from_json(job) for job in row["jobs"]]
        runs.append(Run(**{**row, "cluster": cluster, "jobs": jobs}))
    return runs


def append_run(run: Run) -> None:
    jobs = [job.to_json() for job in run.jobs]
    row = {**vars(run), "cluster": asdict(run.cluster), "jobs": jobs}
    journal.append_record(CORPUS_PATH, row)


def measure_run(job: str, changes: dict[str, Any], baseline: Run | None, cluster: Cluster) -> Run:
    """Run `job` on the sandbox with `changes`, and append the run to the corpus."""
    site = load_site_conf()
    settings = render_settings(changes, baseline.jobs[0].conf) if baseline else {}
    with OutputDirectory(site, None, "corpus").allocate_path() as output:
        command = substitute_output(JOBS[job].build_command(), output)
        launch = launch_command(site, command, settings, f"mrtune-{uuid.uuid4().hex}")
    run = Run(job, get_machine_name(cluster), changes, cluster, launch.jobs, launch.succeeded)
    append_run(run)
    return run


def sample_changes(baseline: Run, run_index: int) -> dict[str, Any]:
    """Return random settings that the guard accepts, seeded by the job and `run_index`."""
    profiles = [fit_profile([job], baseline.cluster) for job in baseline.jobs]
    guard = build_guard([profile.workload for profile in profiles], baseline.cluster, PERMISSIONS)
    has_hosts = baseline.cluster.host_count > 1
    seed_text = baseline.job + (baseline.machine if has_hosts else "")
    random = np.random.default_rng([zlib.crc32(seed_text.encode()), run_index])
    candidates = guard.space.sample_candidates(
        random, 256, change_probability=random.uniform(0.2, 0.6)
    )
    scores = CandidateEvaluator(profiles, guard, Objective()).evaluate(candidates)
    accepted = scores.safe
    if has_hosts or run_index > _LAST_UNFILTERED_INDEX:
        max_slowdown = _MAX_SAMPLE_SLOWDOWN_ON_HOSTS if has_hosts else _MAX_SAMPLE_SLOWDOWN
        max_runtime_s = max_slowdown * baseline.runtime_s
        accepted = accepted & (scores.prediction.runtime_s <= max_runtime_s)
    return guard.space.get_changes(candidates[accepted][0])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.corpus", description=__doc__)
    parser.add_argument("jobs", nargs="*", help="by default, those sized for this sandbox")
    parser.add_argument("--runs", type=int, default=20, help="for each job")
    parser.add_argument("--limit", type=int, default=10**6, help="stop after so many new runs")
    arguments = parser.parse_args()
    cluster = Yarn(load_site_conf()).fetch_cluster()
    machine = get_machine_name(cluster)
    recorded = [run for run in load_corpus() if run.machine == machine and run.chosen_by == "seed"]
    jobs = arguments.jobs or (TWO_HOST_JOBS if cluster.host_count > 1 else ONE_HOST_JOBS)
    runs_by_job = {job: [run for run in recorded if run.job == job] for job in jobs}
    pending = [
        (run_index, job)
        for run_index in range(arguments.runs)
        for job, runs in runs_by_job.items()
        if run_index >= len(runs)
    ]
    for run_index, job in pending[: arguments.limit]:
        if run_index == 0:
            JOBS[job].prepare()
        baseline = runs_by_job[job][0] if run_index > 0 else None
        changes = {} if run_index in _BASELINE_INDICES else sample_changes(baseline, run_index)
        run = measure_run(job, changes, baseline, cluster)
        runs_by_job[job].append(run)
        outcome = f"{run.runtime_s:.1f} s" if run.succeeded else "FAILED"
        print(f"{job} {run_index + 1}/{arguments.runs}: {outcome} (measured) {changes}", flush=True)
    print(f"{len(pending[arguments.limit :])} runs remain")


if __name__ == "__main__":
    main()
