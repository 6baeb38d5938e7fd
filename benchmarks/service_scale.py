"""The service's own costs: what `run` adds, catching up, and a large store.

python -m benchmarks.service_scale [--files 20000] [--idle 60]

The daemon is the real process. The cluster is a fake on the same cores, in this process.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import psutil

from connectors.config.reader import read_properties
from connectors.local.clock import get_time_ms
from simulator.hadoop.mapreduce import keys
from tests.support.history_files import render_conf_xml, write_job
from tests.support.large_runs import build_large_run
from tests.support.real_runs import load_first_job
from tests.support.service_process import MRTUNE, DaemonProcess, FakeCluster
from tests.support.waiting import wait_until
from tuner.service.deployment_files import build_single_file
from tuner.store.connection import open_database
from tuner.store.job_repository import JobRepository, save_state
from tuner.store.job_state import JobState
from tuner.store.publishing.publisher import SettingsPublisher
from tuner.store.queries import list_jobs
from tuner.store.records import JobSource, JobStatus
from tuner.store.runs.run_writer import JobIdentity, RunWriter
from tuner.store.runs.trial_rows import insert_application, insert_trial
from tuner.tuning.trial import Trial, TrialState
from tuner.wrapper.launch_metadata import LaunchMetadata, Origin
from tuner.wrapper.proposal import SettingsProposal

JOB_COUNT = 1000
RUNS_PER_JOB = 200
RUNS_PER_NAME = 20
BEST = SettingsProposal("best", {"sort_mb": 16, "map_collector": "serial", "heartbeat_ms": 100})


def time_command(command: list, repeats: int) -> str:
    wall_times_s, cpu_times_s = [], []
    for _ in range(repeats):
        start_s, start_cpu_s = (
            time.perf_counter(),
            sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]),
        )
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        wall_times_s.append(time.perf_counter() - start_s)
        cpu_times_s.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_cpu_s)
    return f"{1000 * median(wall_times_s):.0f} ms ({1000 * median(cpu_times_s):.0f} ms of CPU)"


def time_run(work_directory: Path) -> None:
    (script := work_directory / "job.sh").write_text(
        f'#!/bin/sh\ncp "$HADOOP_CONF_DIR/yarn-site.xml" {work_directory}\n'
    )
    script.chmod(0o755)
    subprocess.run([MRTUNE, "run", "--", script], check=True)
    stamp = LaunchMetadata.from_text(
        read_properties(work_directory / "yarn-site.xml").values[keys.LAUNCH_METADATA]
    )
    publisher = SettingsPublisher(work_directory, work_directory / "edge")
    publisher.create_directory()
    publisher.publish(stamp.job_id, build_state(stamp.context))
    (work_directory / "mrtune-run").write_bytes(build_single_file())
    print("The command alone:", time_command([script], 20))
    programs = {
        "mrtune run": [MRTUNE, "run"],
        "The single file": [sys.executable, work_directory / "mrtune-run"],
    }
    for name, program in programs.items():
        # `run` applies one version of a published file ten times at most.
        publisher.publish(stamp.job_id, replace(build_state(stamp.context), last_launch=name))
        print(
            f"{name}:", time_command([*program, "--folder", publisher.directory, "--", script], 9)
        )


def build_state(context: str) -> JobState:
    state = JobState(context=context, serial="0" * 12, best=BEST, settings=BEST.render_settings({}))
    return state.set_status(JobStatus.TUNED, "It runs with the confirmed best settings.")


def fill_store(job_count: int) -> None:
    """Store `job_count` tuned jobs of RUNS_PER_JOB runs each, none with a full record."""
    now_ms = get_time_ms()
    trial = Trial(id="", origin=Origin.RUN, proposal=BEST, state=TrialState.SUCCEEDED)
    trial = replace(trial, start_ms=now_ms, end_ms=now_ms)
    (application,) = trial.attach_runs([load_first_job("wordcount")]).applications
    with open_database().open_transaction() as connection:
        for number in range(job_count):
            job_id = f"{number:012x}"
            connection.execute(
                "INSERT INTO jobs (id, name, user, queue, source, last_ms, run_count) "
                "VALUES (?1, ?1, 'ann', 'default', 'run', ?2, ?3)",
                (job_id, now_ms, RUNS_PER_JOB),
            )
            save_state(connection, job_id, build_state("0" * 12))
        for number in range(job_count * RUNS_PER_JOB):
            job_id = f"{number % job_count:012x}"
            insert_trial(connection, job_id, replace(trial, id=str(number)))
            summary = replace(application, id=f"job_0_{number}")
            insert_application(connection, job_id, str(number), summary, None)
        connection.execute("UPDATE trials SET is_retained = 0")


def time_pause_beside_large_tuning() -> None:
    """Time `pause` while the database also holds a tuning of a 200,000-task job."""
    run = build_large_run(map_count=199_000, reduce_count=1000, node_count=200, slots_per_node=20)
    job = JobIdentity("f" * 12, JobSource.TUNE, "large", "ann", "default")
    for number in range(3):
        trial = Trial(id=str(number), origin=Origin.TUNE, state=TrialState.SUCCEEDED)
        trial = trial.attach_runs([replace(run, job_id=f"job_2_{number}")])
        RunWriter(open_database()).save_command_trial(job, job.id, trial)
    timing = time_command([MRTUNE, "pause", "0" * 12], 5)
    print("mrtune pause, beside a tuning of 200,000 tasks:", timing)


def write_histories(cluster: FakeCluster, work_directory: Path, count: int) -> None:
    """Binary, of 20 tasks, with a configuration as large as a real one."""
    conf = {f"some.default.key.{n}": "x" * 80 for n in range(1100)}
    model = {"job_id": "job_1_000000", "name": "report zzzzz", "binary": True, "conf": conf}
    path = write_job(work_directory, 16, 4, submit_ms=round(time.time() - 3600) * 1000, **model)
    history = path.read_bytes()
    for number in range(1, count + 1):
        directory, digits = cluster.get_done_directory(number), f"1_{number:06}"
        directory.mkdir(parents=True, exist_ok=True)
        name = bytes(49 + byte for byte in b"%05d" % (number // RUNS_PER_NAME))  # in letters
        content = history.replace(b"1_000000", digits.encode()).replace(b"zzzzz", name)
        (directory / path.name.replace("1_000000", digits)).write_bytes(content)
        os.link(work_directory / "job_1_000000_conf.xml", directory / f"job_{digits}_conf.xml")


def time_catch_up(service: DaemonProcess, files: int, idle_s: float) -> None:
    service.wait_for_notification("READY=1")
    process = psutil.Process(service.process.pid)
    jobs = JobRepository(open_database())
    start_s = time.monotonic()
    start_cpu_s, sizes = sum(process.cpu_times()[:2]), []

    def has_caught_up() -> bool:
        time.sleep(1)
        sizes.append(process.memory_info().rss >> 20)
        health = service.get("/health").json()
        return (
            health["status"] == "ok"
            and not health["backlog"]
            and bool(jobs.find_pending_job(JobSource.HISTORY) or len(list_jobs()) > JOB_COUNT + 1)
        )

    wait_until(has_caught_up, 3600)
    seconds, cpu_s = time.monotonic() - start_s, sum(process.cpu_times()[:2]) - start_cpu_s
    read = sum(job.run_count for job in list_jobs() if job.source == "history")
    print(f"Read {read:,} of {files:,} histories in {seconds:.0f} s ({cpu_s:.0f} s of CPU)")
    print(f"Memory: {sizes[len(sizes) // 4]} MB after a quarter of them, {sizes[-1]} MB at the end")
    wait_until(lambda: time.sleep(1) or not jobs.find_pending_job(JobSource.HISTORY), 3600)
    start_cpu_s = sum(process.cpu_times()[:2])
    time.sleep(idle_s)
    print(f"Idle: {(sum(process.cpu_times()[:2]) - start_cpu_s) / idle_s:.2%} of a core", end=", ")
    print(f"{process.memory_info().rss >> 20} MB")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.service_scale", description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--idle", type=float, default=60, help="seconds")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as name,
        FakeCluster(work_directory := Path(name)).serve() as cluster,
    ):
        os.environ |= {
            "MRTUNE_HOME": str(work_directory / "state"),
            "HADOOP_CONF_DIR": str(cluster.conf),
        }
        (cluster.conf / "hdfs-site.xml").write_text(
            render_conf_xml({f"k{n}": n for n in range(300)})
        )
        time_run(work_directory)
        fill_store(JOB_COUNT)
        print(
            f"mrtune jobs, with {JOB_COUNT:,} jobs of {RUNS_PER_JOB} runs:",
            time_command([MRTUNE, "jobs"], 3),
        )
        time_pause_beside_large_tuning()
        if arguments.files:
            write_histories(cluster, work_directory, arguments.files)
            with DaemonProcess(work_directory, cluster.conf, "") as service:
                time_catch_up(service, arguments.files, arguments.idle)


if __name__ == "__main__":
    main()
