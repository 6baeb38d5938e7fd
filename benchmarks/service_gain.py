"""What wordcount gains through `mrtune run` alone, with another input each day.

mrtune sandbox exec -- python -m benchmarks.service_gain [--limit N]

Ten days with `--allow splits,spills` and ten without. From the sixth, each day's input is also run
untuned, to compare with. It resumes where it stopped; `--limit 0` only prints. Keep the cores free.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.inputs import MB, write_text
from connectors.config.reader import load_site_conf
from connectors.hdfs import Hdfs
from connectors.history.mapreduce.remote import fetch_job
from connectors.local.state_directory import ensure_state_directory
from simulator.hadoop.mapreduce import keys
from simulator.mapreduce.calibration.cluster_inference import compute_memory_gb_s
from tests.support.waiting import wait_until
from tuner.store.connection import open_database
from tuner.store.job_repository import JobRepository
from tuner.store.queries import list_jobs
from tuner.store.records import JobSource
from tuner.terminal.formatting import format_table
from tuner.wrapper.launch_metadata import LaunchMetadata

RESULTS_PATH = Path(__file__).with_name("service_gain.json")
HDFS_DIRECTORY = "/benchmarks/days"
SIZES_MB = (392, 416, 368, 430, 384, 408, 376, 440, 396, 424)
ARMS = {"splits": ["--allow", "splits,spills"], "default": []}
UNTUNED = "untuned"
FIRST_COMPARED_DAY = 6


def upload_inputs() -> None:
    hdfs = Hdfs(load_site_conf())
    hdfs.mkdir(HDFS_DIRECTORY, 0o755)
    existing = {entry.name for entry in hdfs.list(HDFS_DIRECTORY)}
    missing = [day for day in range(1, 11) if f"day-{day}" not in existing]
    if not missing:
        return
    with tempfile.TemporaryDirectory() as directory:
        write_text(Path(directory), 1, max(SIZES_MB) * MB)
        text = Path(directory, "part-00.txt")
        for day in sorted(missing, key=lambda day: -SIZES_MB[day - 1]):
            os.truncate(text, SIZES_MB[day - 1] * MB)
            subprocess.run(
                ["hadoop", "fs", "-put", text, f"{HDFS_DIRECTORY}/day-{day}"], check=True
            )


@contextmanager
def run_daemon(home: Path) -> Iterator[None]:
    (home / "mrtune.yaml").write_text("listen: off\npoll_seconds: 1\n")
    with subprocess.Popen(["mrtune", "daemon", "--config", home / "mrtune.yaml"]) as process:
        try:
            yield
        finally:
            process.terminate()


def wait_for_decisions(run_count: int) -> None:
    """Wait as long as the daemon needs, in place of the day that passes between real runs."""
    jobs = JobRepository(open_database())
    wait_until(
        lambda: sum(job.run_count for job in list_jobs() if job.name in ARMS) >= run_count, 300
    )
    wait_until(lambda: not jobs.find_pending_job(JobSource.RUN), 300)


def run_day(day: int, arm: str) -> dict:
    site, output = load_site_conf(), f"{HDFS_DIRECTORY}/output-{time.time_ns()}"
    wrapper = [] if arm == UNTUNED else ["mrtune", "run", "--name", arm, *ARMS[arm], "--"]
    command = ["hadoop", "jar", os.environ["HADOOP_EXAMPLES_JAR"], "wordcount"]
    completed = subprocess.run(
        [*wrapper, *command, f"{HDFS_DIRECTORY}/day-{day}", output], capture_output=True, text=True
    )
    Hdfs(site).delete(output)
    job = fetch_job(site, re.findall(r"job_\d+_\d+", completed.stderr)[0])
    stamp = LaunchMetadata.from_text(job.conf.get(keys.LAUNCH_METADATA, ""))
    return {
        "day": day,
        "arm": arm,
        "purpose": stamp.proposal.purpose if stamp else UNTUNED,
        "changes": stamp.proposal.changes if stamp else {},
        "failed": bool(completed.returncode or any(a.state == "FAILED" for a in job.attempts)),
        "runtime_s": job.runtime_s,
        "memory_gb_s": round(compute_memory_gb_s(job), 1),
        "words": job.counters.get("REDUCE_OUTPUT_RECORDS"),
    }


def print_results(runs: list[dict]) -> None:
    columns = ("day", "arm", "purpose", "runtime_s", "memory_gb_s", "words", "failed")
    print(format_table(columns, [[run[name] for name in columns] for run in runs]))
    untuned = {run["day"]: run["runtime_s"] for run in runs if run["arm"] == UNTUNED}
    for arm in ARMS:
        compared = [run for run in runs if run["arm"] == arm and run["day"] in untuned]
        if compared:
            ratio = sum(run["runtime_s"] for run in compared) / sum(
                untuned[run["day"]] for run in compared
            )
            print(f"{arm}: {ratio - 1:+.0%} against untuned, over {len(compared)} days (measured)")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.service_gain", description=__doc__)
    parser.add_argument("--limit", type=int, help="the maximum number of real runs to make now")
    limit = parser.parse_args().limit
    home = ensure_state_directory() / "benchmarks/service"
    home.mkdir(parents=True, exist_ok=True)
    os.environ["MRTUNE_HOME"] = str(home)
    record = home / RESULTS_PATH.name
    runs = json.loads(record.read_text()) if record.exists() else []
    plan = [
        (day, arm)
        for day in range(1, 11)
        for arm in (*ARMS, UNTUNED)
        if arm != UNTUNED or day >= FIRST_COMPARED_DAY
    ]
    upload_inputs()
    for day, arm in plan[len(runs) :][:limit]:
        if arm != UNTUNED and day > 2:
            with run_daemon(home):
                wait_for_decisions(sum(run["arm"] != UNTUNED for run in runs))
        runs.append(run_day(day, arm))
        for file in (record, RESULTS_PATH):
            file.write_text(json.dumps(runs, indent=1) + "\n")
    print_results(runs)


if __name__ == "__main__":
    main()
