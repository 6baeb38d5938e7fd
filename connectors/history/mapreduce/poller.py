"""Lists the jobs that have finished since the last poll, with few requests to the cluster."""

import re
import time
from collections.abc import Iterator
from functools import partial

from connectors.config.reader import SiteConf
from connectors.hdfs import FileStatus, Hdfs
from connectors.history.finished_application import FinishedApplication
from connectors.history.mapreduce.directories import (
    HistoryFile,
    UnreadableDirectoryError,
    get_history_directories,
    walk_history_directories,
)
from connectors.history.mapreduce.file_names import parse_file_name
from connectors.history.mapreduce.limits import DAEMON_LIMITS
from connectors.history.mapreduce.server import HistoryServer, ListedJob
from simulator.errors import ClusterError

_MAX_REST_TASK_COUNT = 500  # each takes two requests
_OVERLAP_MS = 3_600_000  # a history can appear this long after its job's finish time
_FULL_SCAN_INTERVAL_S = 3600
_SERIAL_DIRECTORY_NAME = re.compile(r"\d{6}")


class _IncrementalHdfs(Hdfs):
    """Omits the directories of files whose modification time was equal at the last two scans."""

    def __init__(self, site: SiteConf) -> None:
        super().__init__(site)
        self.intermediate_directory = self.resolve_path(get_history_directories(site)[0])
        self._second_last_scan: set[FileStatus] = set()
        self._last_scan: set[FileStatus] = set()
        self._current_scan: set[FileStatus] = set()

    def start_scan(self, is_full: bool) -> None:
        self._second_last_scan = set() if is_full else self._last_scan
        self._last_scan = set() if is_full else self._current_scan
        self._current_scan = set()

    def list(self, path: str) -> list[FileStatus]:
        entries = super().list(path)
        path = self.resolve_path(path)
        if path.rpartition("/")[0] == self.intermediate_directory:
            # Users own these directories, and can nest any number of others in them.
            return [entry for entry in entries if not entry.is_directory]
        lists_users = path == self.intermediate_directory
        for entry in entries:
            holds_files = lists_users or _SERIAL_DIRECTORY_NAME.fullmatch(entry.name)
            if entry.is_directory and entry.modified_ms and holds_files:
                self._current_scan.add(entry)
        unchanged = self._second_last_scan.intersection(self._last_scan, entries)
        return [entry for entry in entries if entry not in unchanged]


class HistoryPoller:
    """Keeps no position on disk: the first poll scans everything, so a restart misses no job."""

    def __init__(self, site: SiteConf) -> None:
        self._site = site
        self._hdfs: _IncrementalHdfs | None = None
        self._server: HistoryServer | None = None
        self._directory_errors: list[UnreadableDirectoryError] = []
        self._next_full_scan_s = float("-inf")
        self._previous_since_ms = 0
        self._newest_finish_ms = 0
        self._scanned_until_ms = 0

    def poll_finished_applications(self, since_ms: int) -> Iterator[FinishedApplication]:
        """Yield the new jobs that finished at or after `since_ms`, and possibly earlier ones again.

        If this raises, the next poll covers the same period.
        """
        poll_time_ms = round(time.time() * 1000)
        is_full = time.monotonic() >= self._next_full_scan_s or since_ms < self._previous_since_ms
        scan_start_ms = since_ms if is_full else max(since_ms, self._scanned_until_ms - _OVERLAP_MS)
        hdfs_error = None
        file_jobs = []
        listed_jobs = []
        try:
            file_jobs = self._scan_files(scan_start_ms, is_full)
        except ClusterError as error:
            hdfs_error = error
        file_jobs = [job for job in file_jobs if job.finish_ms >= since_ms]
        if hdfs_error or self._directory_errors:
            try:
                listed_jobs = self._list_server_jobs(scan_start_ms)
            except ClusterError as server_error:
                file_error = hdfs_error or self._find_done_directory_error()
                if file_error:
                    self._hdfs = None
                    yield from file_jobs
                    raise ClusterError(
                        f"{file_error}. The REST API failed too: {server_error.cause}",
                        server_error.hint,
                    ) from None
        jobs = listed_jobs + file_jobs
        self._record_scan(jobs, since_ms, poll_time_ms, is_full)
        yield from jobs

    def _record_scan(
        self, jobs: list[FinishedApplication], since_ms: int, poll_time_ms: int, is_full: bool
    ) -> None:
        # The local clock can run ahead, and a history can be dated in the future. The position
        # advances only as far as both agree.
        finish_times_ms = [job.finish_ms for job in jobs if job.finish_ms <= poll_time_ms]
        self._newest_finish_ms = max([self._newest_finish_ms, *finish_times_ms])
        self._scanned_until_ms = min(self._newest_finish_ms, poll_time_ms)
        self._previous_since_ms = since_ms
        if is_full:
            self._next_full_scan_s = time.monotonic() + _FULL_SCAN_INTERVAL_S

    def _scan_files(self, since_ms: int, is_full: bool) -> list[FinishedApplication]:
        hdfs = self._hdfs or _IncrementalHdfs(self._site)
        self._hdfs = None  # an interrupted scan must not mark directories as seen
        hdfs.start_scan(is_full or bool(self._directory_errors))
        self._directory_errors = []
        on_error = self._directory_errors.append
        files = list(walk_history_directories(hdfs, self._site, on_error, since_ms))
        self._hdfs = hdfs
        return [job for job in map(_describe_file, files) if job]

    def _find_done_directory_error(self) -> UnreadableDirectoryError | None:
        """Ignore users' intermediate directories, whose files move on within minutes."""
        assert self._hdfs
        prefix = f"{self._hdfs.intermediate_directory}/"
        errors = (error for error in self._directory_errors if not error.path.startswith(prefix))
        return next(errors, None)

    def _list_server_jobs(self, since_ms: int) -> list[FinishedApplication]:
        self._server = self._server or HistoryServer(self._site)
        return [
            _describe_listed_job(self._server, job)
            for job in self._server.list_finished_jobs(since_ms)
            if job.finish_ms >= since_ms
        ]


def _describe_file(file: HistoryFile) -> FinishedApplication | None:
    fields = parse_file_name(file.path)
    if not fields:
        return None
    return FinishedApplication(
        job_id=fields.job_id,
        finish_ms=fields.finish_ms or file.status.modified_ms or round(time.time() * 1000),
        task_count=fields.task_count,
        user=fields.user,
        name=fields.name,
        read=partial(file.read, DAEMON_LIMITS),
        read_conf=lambda: file.read_conf(fields.job_id).values,
        owner=file.status.owner,
    )


def _describe_listed_job(server: HistoryServer, job: ListedJob) -> FinishedApplication:
    return FinishedApplication(
        job_id=job.job_id,
        finish_ms=job.finish_ms,
        task_count=job.task_count,
        user=job.user,
        name=job.name,
        read=partial(server.fetch_job, job.job_id, _MAX_REST_TASK_COUNT),
        read_conf=lambda: server.fetch_conf(job.job_id).values,
        from_file=False,
    )
