"""How well the simulator predicts real runs that it was not fitted to.

python -m benchmarks.accuracy [SAMPLES]

SAMPLES is a directory with `sandbox-runs` from another machine, and the Hive histories.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched, combinations
from pathlib import Path

import numpy as np

from benchmarks import corpus
from connectors.history import read_job
from simulator.hadoop.cluster import Cluster, NodeClass
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings
from simulator.hadoop.mapreduce.records import JobRun
from simulator.mapreduce.calibration.cluster_inference import infer_cluster
from simulator.mapreduce.calibration.fitting import fit_profile
from simulator.mapreduce.calibration.workload_extraction import extract_workload
from simulator.mapreduce.dataflow.counters import compute_counters
from simulator.mapreduce.model import compute_range_80
from simulator.mapreduce.settings_batch import build_batch
from simulator.modelling.batch import Batch
from tuner.terminal.formatting import format_table

SAMPLE_SANDBOX = Cluster((NodeClass(1, 8192, cores=2),), hosts=1, hadoop_version=(3, 4, 2))
SAMPLE_MACHINE = "samples"
MIN_ORDERED_RATIO = 1.1  # closer runtimes have no reliable order

RunsByJob = dict[tuple[str, str], list[corpus.Run]]  # by job name and machine


@dataclass(frozen=True)
class Case:
    """The prediction of one run that the model was not fitted to."""

    baseline_job_id: str
    run: corpus.Run
    predicted_s: float
    in_range: bool

    @property
    def error(self) -> float:
        return self.predicted_s / self.run.runtime_s - 1


def load_corpus_jobs() -> RunsByJob:
    jobs = defaultdict(list)
    for run in corpus.load_corpus():
        if run.succeeded and run.chosen_by == "seed":
            jobs[run.job, run.machine].append(run)
    return jobs


def load_sample_jobs(samples: Path) -> RunsByJob:
    jobs = defaultdict(list)
    directory = samples / "sandbox-runs"
    for row in map(json.loads, (directory / "runs.jsonl").read_text().splitlines()):
        if row["state"] != "SUCCEEDED":
            continue
        stages = [read_job(next(directory.glob(f"*/{id}-*.jhist"))) for id in row["job_ids"]]
        run = corpus.Run(row["job"], SAMPLE_MACHINE, row["settings"], SAMPLE_SANDBOX, stages, True)
        jobs[run.job, run.machine].append(run)
    return jobs


def build_settings_batch(jobs: Sequence[JobRun]) -> Batch:
    # Submission overwrites mapreduce.job.maps with the map count.
    return build_batch([get_effective_settings(job.conf) | {"maps_hint": 2} for job in jobs])


def predict_runs(
    training_runs: list[corpus.Run], test_runs: list[corpus.Run], cluster: Cluster
) -> list[Case]:
    if not test_runs:
        return []
    runtimes_s = []
    log_stds = []
    for index in range(len(training_runs[0].jobs)):
        profile = fit_profile([run.jobs[index] for run in training_runs], cluster)
        batch = build_settings_batch([run.jobs[index] for run in test_runs])
        runtimes_s.append(profile.predict(cluster, batch).runtime_s)
        log_stds.append(profile.estimate_uncertainty(cluster, batch))
    totals_s = np.sum(runtimes_s, axis=0)
    lows_s, highs_s = compute_range_80(totals_s, np.average(log_stds, axis=0, weights=runtimes_s))
    return [
        Case(training_runs[0].jobs[0].job_id, run, total_s, low_s <= run.runtime_s <= high_s)
        for run, total_s, low_s, high_s in zip(test_runs, totals_s, lows_s, highs_s, strict=True)
    ]


def build_cases(
    runs: list[corpus.Run], training_count: int, infers_cluster: bool = False
) -> list[Case]:
    """Return the cases from fitting each baseline in turn, to `training_count` runs: 1 or 3.

    With 3, the baseline is fitted together with each consecutive pair of the other runs.
    """
    baselines = [run for run in runs if not run.changes]
    others = [run for run in runs if run.changes]
    pairs: list[tuple[corpus.Run, ...]] = [()]
    if training_count == 3:
        pairs = [pair for pair in batched(others, 2, strict=False) if len(pair) == 2]
    cases = []
    for baseline in baselines:
        cluster = infer_cluster(baseline.jobs) if infers_cluster else baseline.cluster
        for pair in pairs:
            test_runs = [run for run in others if run not in pair]
            cases += predict_runs([baseline, *pair], test_runs, cluster)
    return cases


def compute_repeat_differences(runs: list[corpus.Run]) -> list[float]:
    """Return the relative differences between runs with equal settings."""
    pairs = combinations(runs, 2)
    return [abs(a.runtime_s / b.runtime_s - 1) for a, b in pairs if a.changes == b.changes]


def check_predicted_order(cases: list[Case]) -> list[bool]:
    """Return, for each pair of clearly different runs, whether the model picks the faster."""
    return [
        (a.predicted_s < b.predicted_s) == (a.run.runtime_s < b.run.runtime_s)
        for a, b in combinations(cases, 2)
        if a.baseline_job_id == b.baseline_job_id
        and abs(np.log(a.run.runtime_s / b.run.runtime_s)) > np.log(MIN_ORDERED_RATIO)
    ]


def summarize_percent(values: Sequence[float], statistic: Callable = np.median) -> float | None:
    return 100 * float(statistic(values)) if values else None


def build_runtime_row(name: str, groups: list[list[corpus.Run]]) -> tuple:
    one_run = []
    history_only = []
    three_runs = []
    repeat_differences = []
    all_runs = corpus.load_corpus()
    for runs in groups:
        one_run += build_cases(runs, 1)
        history_only += build_cases(runs, 1, infers_cluster=True)
        three_runs += build_cases(runs, 3)
        key = (runs[0].job, runs[0].machine)
        job_runs = [run for run in all_runs if (run.job, run.machine) == key]
        repeat_differences += compute_repeat_differences(job_runs or runs)
    return (
        name,
        sum(bool(run.changes) for runs in groups for run in runs),
        *(
            summarize_percent([abs(case.error) for case in cases])
            for cases in (one_run, history_only, three_runs)
        ),
        summarize_percent(repeat_differences),
        summarize_percent(check_predicted_order(one_run), np.mean),
        summarize_percent([case.in_range for case in one_run], np.mean),
        summarize_percent([case.in_range for case in three_runs], np.mean),
    )


def print_runtime_accuracy(jobs: RunsByJob) -> None:
    groups = defaultdict(list)
    for (job, machine), runs in jobs.items():
        if machine == SAMPLE_MACHINE:
            subset = "samples"
        else:
            subset = "held out" if job in corpus.HELD_OUT_JOBS else "developed"
        if runs[0].cluster.host_count > 1:
            subset = f"2 hosts, {subset}"
        groups[f"{job} ({subset})"].append(runs)
        groups[f"all {subset}"].append(runs)
    print("Simulated against measured runtimes, in %. Errors are medians, over unseen settings.")
    header = ("Job", "Runs", "1 run", "History", "3 runs", "Repeats", "Order", "Range 1", "Range 3")
    print(format_table(header, [build_runtime_row(name, groups[name]) for name in sorted(groups)]))
    print("\nThe worst cases, fitted to one run")
    cases = [case for runs in jobs.values() for case in build_cases(runs, 1)]
    for case in sorted(cases, key=lambda case: -abs(case.error))[:5]:
        print(f"  {case.error:+.0%} {case.run.job}, {case.run.runtime_s:.1f} s: {case.run.changes}")


def print_counter_accuracy(jobs: RunsByJob) -> None:
    map_counts = []
    spill_errors = []
    for baseline, *others in jobs.values():
        for index, baseline_job in enumerate(baseline.jobs):
            workload = extract_workload([baseline_job])
            for run in others:
                job = run.jobs[index]
                counters = compute_counters(workload, build_settings_batch([job]))
                map_counts.append((run.job, counters["TOTAL_LAUNCHED_MAPS"], job.maps))
                if not workload.combiner:
                    ratio = counters["SPILLED_RECORDS"] / max(job.counters["SPILLED_RECORDS"], 1)
                    spill_errors.append((abs(ratio - 1), run.job))
    wrong_counts = [row for row in map_counts if row[1] != row[2]]
    print(f"\nMap count: exact for {len(map_counts) - len(wrong_counts)} of {len(map_counts)} jobs")
    for name, predicted, measured in wrong_counts:
        print(f"  {name}: {predicted} for {measured}")
    large_errors = sorted((row for row in spill_errors if row[0] > 0.01), reverse=True)
    print(
        "Spilled records without a combiner: within 1% for "
        f"{len(spill_errors) - len(large_errors)} of {len(spill_errors)} jobs"
    )
    for error, name in large_errors[:5]:
        print(f"  {name}: {error:.1%}")


def print_hive_accuracy(samples: Path) -> None:
    paths = sorted((samples / "history/cs744-hive-tpcds").glob("*.jhist"))[:10]
    jobs = list(map(read_job, paths))
    rows = []
    for first, repeat in zip(jobs[:5], jobs[5:], strict=True):
        cluster = infer_cluster([first])
        predicted_s = fit_profile([first], cluster).predict(cluster, {}).runtime_s.item()
        error = 100 * abs(predicted_s / repeat.runtime_s - 1)
        repeat_difference = 100 * abs(first.runtime_s / repeat.runtime_s - 1)
        rows.append((repeat.job_id[-4:], repeat.runtime_s, predicted_s, error, repeat_difference))
    rows.append(("median", None, None, *np.median([row[3:] for row in rows], axis=0).tolist()))
    print("\nHive on a real cluster, each repeat predicted from its first run")
    print(format_table(("Job", "Measured s", "Simulated s", "Error %", "Repeats differ %"), rows))


def main() -> None:
    samples = Path(sys.argv[1]) if sys.argv[1:] else None
    jobs = load_corpus_jobs()
    if samples:
        jobs |= load_sample_jobs(samples)
    print_runtime_accuracy(jobs)
    print_counter_accuracy(jobs)
    if samples:
        print_hive_accuracy(samples)


if __name__ == "__main__":
    main()
