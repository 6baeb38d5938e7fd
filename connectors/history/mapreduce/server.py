"""Reads finished jobs through the JobHistory Server's REST API, where files are not readable."""

import logging
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple
from xml.sax.saxutils import escape

from connectors.config import endpoints
from connectors.config.reader import SiteConf, parse_properties
from connectors.history.mapreduce.counters import parse_attempt_counters, parse_job_counters
from connectors.history.mapreduce.event_parser import JOB_ID, clamp_phase_end
from connectors.history.mapreduce.events import CorruptHistoryError
from connectors.history.mapreduce.job_conf import JobConf, attach_conf, extract_job_conf
from connectors.history.mapreduce.limits import MAX_AM_ATTEMPT_COUNT, MAX_STRING_LENGTH
from connectors.history.mapreduce.timestamps import fill_missing_times, parse_timestamp
from connectors.http.client import WebService
from connectors.http.errors import RefusedError
from connectors.http.json_values import JsonObject, get_object, get_objects, parse_int, parse_string
from simulator.errors import ClusterError, HistoryError
from simulator.hadoop.application import SUCCEEDED
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.records import MAP, REDUCE, JobRun, TaskAttempt
from simulator.hadoop.redaction import redact_secrets, summarize_diagnostics

MAX_REST_TASK_COUNT = 20_000  # each takes two requests
JOBS_PATH = "/ws/v1/history/mapreduce/jobs"

_SLOW_TASK_COUNT = 500  # above this, the wait is announced
_FILE_ACCESS_HINT = "Its history file must be read: `mrtune doctor` shows how to grant access"
# A job's field separator may be a control character, which XML cannot hold.
_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class ListedJob(NamedTuple):
    """A job as the server lists it, from the name of its history file."""

    job_id: str
    name: str  # redacted, and truncated by Hadoop
    user: str
    queue: str
    state: str
    finish_ms: int
    task_count: int  # of finished tasks


class HistoryServer:
    def __init__(self, site: SiteConf) -> None:
        self._final_keys = site.finals
        self._service = WebService(*endpoints.get_history_server_endpoint(site))

    def list_finished_jobs(self, since_ms: int, until_ms: int | None = None) -> list[ListedJob]:
        """Return the jobs that finished from `since_ms` to `until_ms` inclusive, newest first."""
        query = {"finishedTimeBegin": str(max(since_ms, 0))}
        if until_ms is not None:
            query["finishedTimeEnd"] = str(until_ms)
        reply = self._service.get_json(JOBS_PATH, query)
        if reply and "jobs" not in reply:
            raise ClusterError("the JobHistory Server's reply is not a list of jobs")
        jobs = [
            ListedJob(
                job_id=job["id"],
                name=_parse_job_name(job),
                user=parse_string(job.get("user")),
                queue=parse_string(job.get("queue")),
                state=parse_string(job.get("state")),
                finish_ms=parse_int(job.get("finishTime")),
                task_count=parse_int(job.get("mapsTotal")) + parse_int(job.get("reducesTotal")),
            )
            for job in get_objects(reply, "jobs", "job")
            if JOB_ID.fullmatch(parse_string(job.get("id")))
        ]
        return sorted(jobs, key=lambda job: (job.finish_ms, job.job_id), reverse=True)

    def fetch_summary(self, job_id: str) -> JsonObject:
        """Return the server's `job` object. Raises NotFoundError, or RefusedError for its ACL."""
        job = get_object(self._fetch_job_resource(job_id, ""), "job")
        if job.get("id") != job_id:
            raise ClusterError(f"the JobHistory Server's reply is not about {job_id}")
        return job

    def fetch_conf(self, job_id: str) -> JobConf:
        """Return the allow-listed part of a job's configuration, in one request."""
        properties = get_objects(self._fetch_job_resource(job_id, "/conf"), "conf", "property")
        # A value is also listed under its deprecated name. The current name goes last, and wins.
        properties.sort(key=lambda item: parse_string(item.get("name")) not in keys.DEPRECATED_KEYS)
        xml = f"<configuration>{''.join(map(self._render_property, properties))}</configuration>"
        return extract_job_conf(parse_properties(xml.encode(), f"the configuration of {job_id}"))

    def fetch_job(self, job_id: str, max_task_count: int = MAX_REST_TASK_COUNT) -> JobRun:
        """Return the job as its file would, but without locality and the maps' `input_done_ms`."""
        job = self.fetch_summary(job_id)
        maps = parse_int(job.get("mapsTotal"))
        reduces = parse_int(job.get("reducesTotal"))
        tasks = self._fetch_tasks(job, maps + reduces, max_task_count)
        am_attempts = self._fetch_list(job_id, "/jobattempts", "jobAttempts", "jobAttempt")
        am_start_times_ms = [_parse_time(attempt, "startTime") for attempt in am_attempts]
        am_attempt_numbers = [parse_int(attempt.get("id")) for attempt in am_attempts]
        groups = self._fetch_list(job_id, "/counters", "jobCounters", "counterGroup")
        try:
            attempts = [attempt for task in tasks for attempt in self._fetch_attempts(job_id, task)]
            run = JobRun(
                job_id=job_id,
                name=_parse_job_name(job),
                user=parse_string(job.get("user")),
                queue=parse_string(job.get("queue")),
                state=parse_string(job.get("state")),
                submit_ms=_parse_time(job, "submitTime") or 0,
                am_start_ms=min(filter(None, am_start_times_ms), default=None),
                am_attempt_count=min(
                    max(1, len(am_attempts), *am_attempt_numbers), MAX_AM_ATTEMPT_COUNT
                ),
                launch_ms=_parse_time(job, "startTime"),
                finish_ms=_parse_time(job, "finishTime"),
                maps=maps,
                reduces=reduces,
                uber=parse_string(job.get("uberized")) == "true",
                diagnostics=summarize_diagnostics(parse_string(job.get("diagnostics"))),
                counters=parse_job_counters(_convert_counter_groups(groups, "totalCounterValue")),
                attempts=sorted(attempts, key=lambda attempt: attempt.start_ms),
            )
            run = fill_missing_times(run)
        except CorruptHistoryError as error:
            raise HistoryError(f"{job_id} on the JobHistory Server: {error}") from None
        return attach_conf(run, self.fetch_conf(job_id))

    def _fetch_job_resource(self, job_id: str, subpath: str) -> JsonObject:
        try:
            return self._service.get_json(f"{JOBS_PATH}/{job_id}{subpath}")
        except RefusedError as error:
            if error.status != 401:
                raise
            raise RefusedError(
                f"the JobHistory Server accepts the login, but the ACL of {job_id} denies access",
                error.status,
                "Add this user to the job's mapreduce.job.acl-view-job, "
                "or to mapreduce.cluster.administrators",
            ) from None

    def _fetch_list(self, job_id: str, subpath: str, *json_path: str) -> list[JsonObject]:
        return get_objects(self._fetch_job_resource(job_id, subpath), *json_path)

    def _fetch_tasks(
        self, job: JsonObject, task_count: int, max_task_count: int
    ) -> list[JsonObject]:
        job_id = job["id"]
        if task_count > max_task_count:
            raise HistoryError(
                f"{job_id} has {task_count:,} tasks, and at most {max_task_count:,} are read "
                "through the JobHistory Server",
                _FILE_ACCESS_HINT,
            )
        tasks = self._fetch_list(job_id, "/tasks", "tasks", "task")
        if job.get("state") == SUCCEEDED and len(tasks) < task_count:
            raise HistoryError(
                f"the JobHistory Server omits tasks of {job_id}, as it does above "
                "mapreduce.jobhistory.loadedjob.tasks.max",
                _FILE_ACCESS_HINT,
            )
        if task_count > _SLOW_TASK_COUNT:
            logging.getLogger(__name__).warning(
                "Reading the %d tasks of %s from the JobHistory Server", task_count, job_id
            )
        return tasks[:task_count]

    def _fetch_attempts(self, job_id: str, task: JsonObject) -> Iterator[TaskAttempt]:
        subpath = f"/tasks/{task.get('id')}/attempts"
        for attempt in self._fetch_list(job_id, subpath, "taskAttempts", "taskAttempt"):
            # The server also lists attempts that never got a container.
            is_placed = not parse_string(attempt.get("nodeHttpAddress")).startswith("UNKNOWN")
            if is_placed and _parse_time(attempt, "startTime"):
                groups = self._fetch_list(
                    job_id,
                    f"{subpath}/{attempt.get('id')}/counters",
                    "jobTaskAttemptCounters",
                    "taskAttemptCounterGroup",
                )
                yield _parse_attempt(task, attempt, groups)

    def _render_property(self, item: JsonObject) -> str:
        """Return `item` as the job's _conf.xml has it.

        The server appends that file to each value's sources, and omits which keys are final.
        """
        name = parse_string(item.get("name"))
        sources = item.get("source")
        fields = [
            ("name", name),
            ("value", parse_string(item.get("value"))),
            ("final", parse_string(name in self._final_keys)),
        ]
        for source in map(parse_string, sources if isinstance(sources, list) else [sources]):
            if not source.endswith("_conf.xml"):
                fields.append(("source", source))
        xml = "".join(f"<{tag}>{escape(text, {'\r': '&#13;'})}</{tag}>" for tag, text in fields)
        return f"<property>{_INVALID_XML_CHARACTER.sub('\ufffd', xml)}</property>"


def _parse_time(item: JsonObject, field: str) -> int | None:
    return parse_timestamp(parse_int(item.get(field)))


def _parse_job_name(job: JsonObject) -> str:
    return redact_secrets(parse_string(job.get("name"))[:MAX_STRING_LENGTH])


def _parse_attempt(task: JsonObject, attempt: JsonObject, groups: list[JsonObject]) -> TaskAttempt:
    state = parse_string(attempt.get("state"))
    start_ms = parse_int(attempt.get("startTime"))
    finish_ms = _parse_time(attempt, "finishTime") or 0

    def parse_phase_end(field: str) -> int | None:
        if state != SUCCEEDED:
            return None
        return clamp_phase_end(parse_int(attempt.get(field)), start_ms, finish_ms)

    return TaskAttempt(
        kind=MAP if task.get("type") == "MAP" else REDUCE,
        task=parse_int(parse_string(task.get("id")).rpartition("_")[2]),
        state=state,
        host=sys.intern(parse_string(attempt.get("nodeHttpAddress"))),
        rack=sys.intern(parse_string(attempt.get("rack"))),
        locality="",
        start_ms=start_ms,
        finish_ms=finish_ms,
        input_done_ms=parse_phase_end("shuffleFinishTime"),
        merge_done_ms=parse_phase_end("mergeFinishTime"),
        counters=parse_attempt_counters(_convert_counter_groups(groups, "value")),
        diagnostics=summarize_diagnostics(parse_string(attempt.get("diagnostics"))),
    )


def _convert_counter_groups(groups: list[JsonObject], value_field: str) -> list[JsonObject]:
    """Return `groups` in the structure that history files use."""
    return [
        {
            "name": parse_string(group.get("counterGroupName")),
            "counts": [
                {
                    "name": parse_string(counter.get("name")),
                    "value": parse_int(counter.get(value_field)),
                }
                for counter in get_objects(group, "counter")
            ],
        }
        for group in groups
    ]
