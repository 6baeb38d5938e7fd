"""Finds a job's problems that its recommended settings do not solve."""

from collections.abc import Mapping

from simulator.hadoop.cluster import Cluster
from simulator.hadoop.mapreduce.records import JobRun
from simulator.mapreduce.model import Profile
from tuner.advice.run_groups import RunGroup
from tuner.engines.mapreduce.diagnostics import failures, performance
from tuner.engines.mapreduce.diagnostics.failures import find_failed_runs
from tuner.engines.mapreduce.diagnostics.unsafe_settings import find_unsafe_settings
from tuner.tuning.descriptions.findings import Finding

__all__ = ["diagnose_job", "find_failed_runs", "find_measured_problems"]


def diagnose_job(
    job: RunGroup, profile: Profile, cluster: Cluster, recommended: Mapping[str, str]
) -> list[Finding]:
    """Return the findings on `job`, whose latest run succeeded on `cluster`.

    Their fixes apply on top of the `recommended` Hadoop keys.
    """
    run = job.latest
    return [
        *find_unsafe_settings(run, profile.workload, cluster, recommended),
        *performance.find_input_problems(run, profile.workload),
        *performance.find_slow_user_code(profile, cluster),
        *performance.find_skew(run),
        *performance.find_slow_node(run),
        *failures.find_retries(run, recommended),
        *failures.find_am_restart(job.succeeded),
        *failures.find_unexplained_kills(job.succeeded),
        *performance.find_queue_wait(run),
        *find_failed_runs(job),
    ]


def find_measured_problems(run: JobRun) -> list[Finding]:
    """Return the findings on `run` that need no model of the job."""
    return [
        *performance.find_skew(run),
        *performance.find_slow_node(run),
        *failures.find_retries(run, {}),
        *failures.find_am_restart([run]),
        *failures.find_unexplained_kills([run]),
        *performance.find_queue_wait(run),
    ]
