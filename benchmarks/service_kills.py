"""Kills the daemon at random moments, while jobs finish and the cluster comes and goes.

python -m benchmarks.service_kills [--kills 200]

Then it counts the runs. All the while a reader checks every published file as `run` would.
"""

import argparse
import logging
import multiprocessing
import os
import random
import socketserver
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import psutil

from simulator.hadoop.mapreduce import keys
from tests.support.fake_servers import build_remote_error
from tests.support.service_process import FakeCluster
from tests.support.waiting import wait_until
from tuner.service.config import create_loader
from tuner.service.daemon import Daemon
from tuner.store.connection import open_database
from tuner.store.job_repository import JobRepository
from tuner.store.queries import list_jobs
from tuner.store.records import JobSource
from tuner.wrapper import settings_file
from tuner.wrapper.launch_metadata import LaunchMetadata, compute_digest

RUNS_PER_KILL = 3
JOB_COUNT = 10


def count_runs() -> int:
    return sum(job.run_count for job in list_jobs())


def serve(config: Path, max_hidden_level: int = logging.CRITICAL) -> None:
    logging.disable(max_hidden_level)
    Daemon(create_loader(config, [])).serve()


def read_until(done: threading.Event, directory: Path, outcomes: Counter) -> None:
    while not done.wait(0.005):
        for file in directory.glob("[!.]*.json"):
            try:
                outcomes["complete"] += bool(
                    settings_file.read_published_settings(directory, file.stem)
                )
            except settings_file.PARSE_ERRORS:
                outcomes["corrupt"] += 1


def wait_for_cpu_time(pid: int, seconds: float) -> None:
    """Wait by CPU time: by the clock, on a busy machine, every kill would precede all work."""
    process, deadline = psutil.Process(pid), time.monotonic() + 3
    while sum(process.cpu_times()[:2]) < seconds and time.monotonic() < deadline:
        time.sleep(0.005)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.service_kills", description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    kills, rng = parser.parse_args().kills, random.Random(0)
    socketserver.BaseServer.handle_error = lambda *_: None  # a killed client is expected
    # Forked from a process that has done the imports, so that each kill meets real work.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["tuner.service.daemon", "connectors.http.session", "tests.support.service_process"]
    )
    with (
        tempfile.TemporaryDirectory() as name,
        FakeCluster(work_directory := Path(name)).serve() as cluster,
    ):
        os.environ["MRTUNE_HOME"] = str(work_directory / "state")
        config = work_directory / "mrtune.yaml"
        database = open_database()
        config.write_text(f"hadoop_conf_dir: {cluster.conf}\nlisten: off\npoll_seconds: 0.1\n")
        done, reads, total = threading.Event(), Counter(), kills * RUNS_PER_KILL
        reader = (done, work_directory / "state/published", reads)
        threading.Thread(target=read_until, args=reader, daemon=True).start()
        for number in range(1, total + 1):
            # With new code each time, every run is published on without a model to fit.
            stamp = LaunchMetadata(
                f"{number:016x}", "ann", compute_digest(number % JOB_COUNT), compute_digest(number)
            )
            cluster.finish_job(
                number, age_s=total - number + 60, conf={keys.LAUNCH_METADATA: stamp.to_text()}
            )
            if number % RUNS_PER_KILL == 0:
                down = rng.random() < 0.1
                cluster.get_error_reply = lambda *_, down=down: (
                    down and build_remote_error(503, "IOException")
                )
                (daemon := context.Process(target=serve, args=(config,))).start()
                wait_for_cpu_time(daemon.pid, rng.uniform(0, 0.05 if down else 0.3))
                daemon.kill()
                daemon.join()
        cluster.get_error_reply = lambda *_: None
        before = count_runs()
        (daemon := context.Process(target=serve, args=(config, logging.INFO))).start()
        try:
            wait_until(lambda: count_runs() >= total, 600)
            wait_until(lambda: not JobRepository(database).find_pending_job(JobSource.RUN), 600)
        finally:
            daemon.kill()
        done.set()
        assert database.fetch_rows("PRAGMA integrity_check")[0][0] == "ok"
        counted = count_runs()
    print(f"After {kills} kills: {counted} runs counted of {total}; {before} by killed daemons")
    print(f"Published files read: {reads['complete']:,} complete, {reads['corrupt']} corrupt")


if __name__ == "__main__":
    main()
