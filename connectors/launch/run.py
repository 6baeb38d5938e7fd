"""Runs the user's command once with extra settings, and collects its jobs."""

import logging
import math
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from connectors.config.reader import SiteConf
from connectors.history.mapreduce.remote import fetch_job
from connectors.injection.command import redact_command_secrets
from connectors.injection.conf_directory import resolve_conf_directory
from connectors.injection.conf_overlay import remove_overlays
from connectors.injection.inject import PreparedCommand, inject_settings
from connectors.launch.applications import (
    POLL_INTERVAL_S,
    ApplicationTracker,
    is_mapreduce,
    parse_application_id,
)
from connectors.launch.process import ClientProcess, terminate_processes
from connectors.launch.signals import exit_on_termination, ignore_interrupts
from simulator.errors import ClusterError, HistoryError, NoJobError
from simulator.hadoop.application import SUCCEEDED
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.records import FINAL, JobRun

HISTORY_TIMEOUT_S = 30.0
MAX_OUTAGE_S = 60.0

_FAILED_HISTORY_TIMEOUT_S = 2.0  # a killed or crashed ApplicationMaster may never write one
_REFRESH_INTERVAL_S = 2.0  # while the client runs and logs no new application


@dataclass(frozen=True)
class LaunchResult:
    exit_code: int
    timed_out: bool
    job_ids: list[str]  # in the order of submission
    jobs: list[JobRun]  # those that left a history
    jobs_succeeded: bool  # according to YARN, since a driver may exit with 0 regardless
    diagnostics: str  # from the cluster, and safe to store
    tail: str  # of the command's output: redacted, but only safe to show
    other_engines: tuple[str, ...] = ()  # Tez, Spark and so on, which are not awaited or killed

    @property
    def without_history(self) -> list[str]:
        ids_with_history = {job.job_id for job in self.jobs}
        return [job_id for job_id in self.job_ids if job_id not in ids_with_history]

    @property
    def succeeded(self) -> bool:
        return self.exit_code == 0 and not self.timed_out and self.jobs_succeeded


def launch_command(
    site: SiteConf,
    command: Sequence[str],
    settings: Mapping[str, str],
    tag: str,
    timeout_s: float | None = None,
) -> LaunchResult:
    """Run `command` with `settings` until it and its jobs end, or kill them after `timeout_s`.

    `site` comes from `load_command_site(command)`, and `tag` must be unique to this launch.
    Raises KillFailedError if a job may still be running afterwards.
    """
    tracker = ApplicationTracker(site, tag)
    tracker.refresh()  # a cluster that is down fails here, and not after the client's long retries
    deadline = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
    directory = resolve_conf_directory(command, os.environ)
    with (
        exit_on_termination(),
        inject_settings(site, command, settings, tag, directory) as prepared,
    ):
        client = ClientProcess(prepared.command, prepared.variables)
        has_finished = False
        try:
            has_finished = _wait_for_launch(client, tracker, deadline)
        finally:
            if not has_finished:
                with ignore_interrupts():
                    client.terminate()  # first, or it would submit its next job
                    tracker.kill_applications(client.logged_application_ids)
    tracker.wait_for_containers()
    result = _collect_result(site, command, client, tracker, timed_out=not has_finished)
    if result.succeeded:
        _check_recipients(prepared, tracker, result)
    return result


def kill_tagged_launch(site: SiteConf, tag: str) -> None:
    """End the processes and then the jobs that a crashed tuner left. Raises KillFailedError."""
    terminate_processes(tag)
    remove_overlays(tag)
    tracker = ApplicationTracker(site, tag)
    tracker.kill_applications()
    tracker.wait_for_containers()


def _wait_for_launch(client: ClientProcess, tracker: ApplicationTracker, deadline: float) -> bool:
    """Return True once the client and its jobs have finished, or False at `deadline`."""
    next_refresh = 0.0
    logged_count = 0
    outage_deadline = math.inf
    while time.monotonic() <= deadline:
        is_client_running = client.is_running()
        logged_ids = list(client.logged_application_ids)
        is_due = time.monotonic() >= next_refresh or len(logged_ids) > logged_count
        if is_due or not is_client_running:
            logged_count = len(logged_ids)
            try:
                tracker.refresh(logged_ids)
            except ClusterError:  # jobs survive a restart of the ResourceManager
                if not is_client_running:
                    outage_deadline = min(outage_deadline, time.monotonic() + MAX_OUTAGE_S)
                if time.monotonic() > outage_deadline:
                    raise
            else:
                outage_deadline = math.inf
                if not is_client_running and not tracker.get_running_ids():
                    return True
            next_refresh = time.monotonic() + _REFRESH_INTERVAL_S
        time.sleep(POLL_INTERVAL_S)
    return False


def _collect_result(
    site: SiteConf,
    command: Sequence[str],
    client: ClientProcess,
    tracker: ApplicationTracker,
    timed_out: bool,
) -> LaunchResult:
    job_ids, jobs, notes = [], [], []
    other_engines = set()
    jobs_succeeded = True
    cluster_timestamps = {parse_application_id(known_id)[0] for known_id in tracker.applications}
    for application_id in sorted(
        {*tracker.applications, *tracker.evicted_ids}, key=parse_application_id
    ):
        application = tracker.applications.get(application_id)
        if application and not is_mapreduce(application):
            other_engines.add(application.type.title())
            continue
        job_id = application_id.replace("application_", "job_")
        # Of an application that was evicted before it was seen to finish, only history is left.
        status = application.final_status if application and application.finished else None
        history_timeout_s = HISTORY_TIMEOUT_S if status == SUCCEEDED else _FAILED_HISTORY_TIMEOUT_S
        try:
            job = fetch_job(site, job_id, history_timeout_s)
        except HistoryError as error:
            cluster_timestamp, _ = parse_application_id(application_id)
            if cluster_timestamps and cluster_timestamp not in cluster_timestamps:
                continue  # logged by the client of another cluster
            history_note = str(error)
        else:
            if not application and job.submit_ms < tracker.earliest_start_ms:
                continue  # in the log of an earlier run, which the script printed
            history_note = ""
            status = status or job.state
            jobs.append(_add_launch_details(job, site, command))
        job_ids.append(job_id)
        if status not in (SUCCEEDED, None):
            jobs_succeeded = False
            diagnostics = application.diagnostics if application else ""
            notes.append(f"{job_id} ended as {status}. {diagnostics}".strip())
        if history_note:
            notes.append(history_note)
    return LaunchResult(
        exit_code=client.wait_for_exit(),
        timed_out=timed_out,
        job_ids=job_ids,
        jobs=jobs,
        jobs_succeeded=jobs_succeeded,
        diagnostics=redact_command_secrets("\n".join(notes), command),
        tail=client.get_output_tail(),
        other_engines=tuple(sorted(other_engines)),
    )


def _check_recipients(
    prepared: PreparedCommand, tracker: ApplicationTracker, result: LaunchResult
) -> None:
    """Raise if the settings reached no job, or may have reached another engine."""
    for bypass in prepared.bypasses:
        if not tracker.tagged_ids:
            raise bypass
        if tracker.applications.keys() - tracker.tagged_ids:
            logging.getLogger(__name__).warning("%s", bypass)
    if result.other_engines and result.job_ids and not prepared.isolates_other_engines:
        raise NoJobError(
            f"the command also runs on {' and '.join(result.other_engines)}, which would get the "
            "settings of its MapReduce jobs",
            "Tune the MapReduce steps as a command of their own.",
        )


def _add_launch_details(job: JobRun, site: SiteConf, command: Sequence[str]) -> JobRun:
    """Redact the command's secrets in `job`, and pin the final keys, which Hadoop 2 omits."""
    attempts = [
        attempt._replace(diagnostics=redact_command_secrets(attempt.diagnostics, command))
        if attempt.diagnostics
        else attempt
        for attempt in job.attempts
    ]
    return replace(
        job,
        pinned={**job.pinned, **dict.fromkeys(sorted(site.finals & keys.ALLOWED_KEYS), FINAL)},
        diagnostics=redact_command_secrets(job.diagnostics, command),
        attempts=attempts,
    )
