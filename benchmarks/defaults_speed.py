"""How long `mrtune apply` takes to choose defaults.

python -m benchmarks.defaults_speed [JOB_COUNT]

The jobs are the corpus's untuned runs, each under a user of its own, so that none shares a model.
"""

import argparse
import resource
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from benchmarks import corpus
from connectors.config.reader import SiteConf
from simulator.hadoop.mapreduce.records import JobRun
from simulator.mapreduce.calibration.cluster_inference import infer_cluster
from tuner.cluster_defaults.proposal import propose_defaults
from tuner.tuning.objective import Objective


def generate_distinct_jobs(count: int) -> Iterator[JobRun]:
    untuned_jobs = [job for run in corpus.load_corpus() if not run.changes for job in run.jobs]
    for index, job in zip(range(count), cycle(untuned_jobs)):
        yield replace(job, job_id=f"job_1_{index:04}", user=f"user{index}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job_count", type=int, nargs="?", default=2000)
    runs = list(generate_distinct_jobs(parser.parse_args().job_count))
    site = SiteConf({}, frozenset(), Path())
    objective = Objective(frozenset({"slowdown", "spills"}))
    start_s = time.process_time()
    proposal = propose_defaults(
        runs, lambda job: infer_cluster(job.comparable_runs), site, objective, {}
    )
    cpu_s = time.process_time() - start_s
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{len(proposal.jobs):,} jobs: {cpu_s:.1f} s of CPU, {peak_mb} MB; {proposal.settings}")


if __name__ == "__main__":
    main()
