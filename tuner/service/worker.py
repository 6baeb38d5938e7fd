"""The daemon's work, in rounds: list finished jobs, read them, decide, and publish."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import cache, cached_property

from connectors.config.reader import SiteConf
from connectors.http import credentials
from connectors.local.clock import get_time_ms
from connectors.yarn import Yarn
from simulator.errors import ClusterError, MrtuneError
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.redaction import redact_secrets
from tuner.service.change_detection import ChangeDetector
from tuner.service.config import Config
from tuner.service.decision.context import DecisionContext, DecisionPolicy
from tuner.service.decision.dispatcher import decide_job
from tuner.service.ingestion.history_queue import HistoryQueue
from tuner.service.limits import MAX_STAGE_GAP_MS
from tuner.store.connection import open_database
from tuner.store.job_repository import JobRepository, PendingJob
from tuner.store.publishing.location import move_location
from tuner.store.publishing.pauses import read_pauses
from tuner.store.publishing.publisher import SettingsPublisher
from tuner.store.records import JobSource
from tuner.store.runs.retention import Retention
from tuner.store.runs.run_repository import RunRepository
from tuner.store.site_changes import check_site
from tuner.tuning.engine import ENGINE_NAMES, get_engine

_TIME_SLICE_S = 5  # for reading, and then for deciding, before newer jobs are listed
_OVERVIEW_MAX_AGE_S = 600

logger = logging.getLogger("mrtune")


class Activity(StrEnum):
    """The kinds of work that can fail. The values appear in /health and as metric labels."""

    PUBLISHING = "publishing"
    LISTING = "listing"
    READING = "reading"
    DECIDING = "deciding"
    PURGING = "tidying"
    CHECKING_CLUSTER = "checking the cluster"
    REPORTING = "reporting"


class ClusterClients:
    """Connects on first use, so that the daemon starts while the cluster is down."""

    def __init__(self, site: SiteConf) -> None:
        self.site = site
        engines = [get_engine(name) for name in ENGINE_NAMES]
        self.pollers = [(engine, engine.create_poller(site)) for engine in engines]
        self._application_types = {engine.yarn_application_type for engine in engines}
        self.get_cluster = cache(self.fetch_cluster)

    @cached_property
    def _yarn(self) -> Yarn:
        return Yarn(self.site)

    def fetch_cluster(self, queue: str | None = None) -> Cluster:
        return self._yarn.fetch_cluster(queue)

    def list_tagged_applications(self, tag: str) -> set[str]:
        applications = self._yarn.list_applications(tag)
        return {app.job_id for app in applications if app.type in self._application_types}


class Worker:
    """One thread at a time may work. Others may call `configure` and read the attributes."""

    def __init__(self, config: Config, site: SiteConf) -> None:
        self.database = open_database()
        self.jobs = JobRepository(self.database)
        self.history_queue = HistoryQueue(self.database)
        self.errors: dict[str, str] = {}  # by the Activity whose latest attempt failed
        self.error_counts: Counter[str] = Counter()
        self.progress_time_s = time.monotonic()
        self.listing_time_s: float | None = None  # on the monotonic clock
        self.listing_timestamp_s = 0.0
        self.is_stopping = False
        self._retention = Retention(self.database)
        self._changes = ChangeDetector(self.database)
        self._overview_version: object = None
        self.configure(config, site)

    def configure(self, config: Config, site: SiteConf) -> None:
        """Use `config` and `site` from the next round on."""
        self._requested: tuple[Config, SiteConf] | None = (config, site)
        self.config = config

    def run_round(self) -> bool:
        """List, read and decide for a few seconds each. Return whether work is left."""
        with self._record_errors(Activity.PUBLISHING):
            self._adopt_configuration()
        if self._requested:
            return False
        # Retry these now, or health would show their errors until their timers fire.
        if Activity.CHECKING_CLUSTER in self.errors:
            self.check_cluster()
        if Activity.PURGING in self.errors:
            self.run_maintenance()
        with self._record_errors(Activity.LISTING):
            horizon_ms = self._retention.get_horizon_ms(self.config.keep_days)
            for engine, poller in self._clients.pollers:
                self.history_queue.enqueue(engine, poller.poll_finished_applications(horizon_ms))
            self.listing_time_s = time.monotonic()
            self.listing_timestamp_s = time.time()
        with self._record_errors(Activity.READING):
            self.history_queue.read_entries(self.config.poll_seconds, self._start_time_slice())
        has_work = self.history_queue.has_untried_entries and Activity.READING not in self.errors
        with self._record_errors(Activity.DECIDING):
            # Advice can wait until all the runs that it rests on have been read.
            sources = [JobSource.RUN] if has_work else [JobSource.RUN, JobSource.HISTORY]
            has_work |= self._decide_pending_jobs(sources)
        return has_work and not self.is_stopping

    def run_maintenance(self) -> None:
        """Delete expired data, end overdue runs, and repair the published directory."""
        with self._record_errors(Activity.PURGING):
            self._retention.purge_expired_data(self.config.keep_days)
            overdue_before_ms = get_time_ms() - MAX_STAGE_GAP_MS
            runs = RunRepository(self.database)
            self.jobs.request_decisions(runs.list_jobs_with_running_trials(overdue_before_ms))
            self._publish_all(self.config)

    def check_cluster(self) -> None:
        """Withdraw settings if the site files or the cluster's capacity have changed."""
        if self._requested:
            return
        with self._record_errors(Activity.CHECKING_CLUSTER):
            check_site(self.database, self._clients.site.directory, "the site files changed")
            if self._changes.check_cluster(self._clients.fetch_cluster()):
                self._clients.get_cluster.cache_clear()

    def write_overview(self) -> None:
        with self._record_errors(Activity.REPORTING):
            # The page shows its age, so it is also written when nothing has changed.
            version = (
                self.config,
                self.database.path.stat().st_mtime_ns,
                read_pauses(self.database.path.parent),
                time.monotonic() // _OVERVIEW_MAX_AGE_S,
            )
            if self.config.report_folder and version != self._overview_version:
                from tuner.report.from_store import refresh_overview  # loads matplotlib

                refresh_overview(self.config.report_folder)
                self._overview_version = version

    def _adopt_configuration(self) -> None:
        requested = self._requested
        if requested is None:
            return
        config, site = requested
        credentials.set_credentials(config.credentials)
        self._clients = ClusterClients(site)
        self._policy = build_policy(config)
        self._changes.check_policy(self._policy)
        self._publish_all(config)
        if self._requested is requested:
            self._requested = None

    def _publish_all(self, config: Config) -> None:
        state_directory = self.database.path.parent
        publisher = SettingsPublisher(
            state_directory, config.published_directory, config.exclude_hours
        )
        move_location(publisher)
        self.jobs.publish_all(publisher)

    def _start_time_slice(self) -> Callable[[], bool]:
        """Return a function that reports progress, and says whether the slice has time left."""
        end_s = time.monotonic() + _TIME_SLICE_S

        def has_time_left() -> bool:
            self.progress_time_s = time.monotonic()
            return self.progress_time_s < end_s and not self.is_stopping

        return has_time_left

    def _decide_pending_jobs(self, sources: list[JobSource]) -> bool:
        """Return whether the time slice ended before all were decided.

        One queue may have no nodes while others do, so a ClusterError is raised only at the end.
        """
        self.jobs.wake_waiting_jobs(
            self.config.max_trials - self.jobs.count_pending_trials(get_time_ms())
        )
        has_time_left = self._start_time_slice()
        errors_by_queue: dict[str, ClusterError] = {}
        while (job := self._find_pending_job(sources, errors_by_queue)) and has_time_left():
            context = DecisionContext(
                database=self.database,
                policy=self._policy,
                max_trials=self.config.max_trials,
                get_cluster=self._clients.get_cluster,
                list_tagged_applications=self._clients.list_tagged_applications,
                now_ms=get_time_ms(),
            )
            try:
                decide_job(job, context)
            except ClusterError as error:
                errors_by_queue[job.queue] = error
        if errors_by_queue:
            raise next(iter(errors_by_queue.values()))
        return job is not None

    def _find_pending_job(
        self, sources: list[JobSource], except_queues: Collection[str]
    ) -> PendingJob | None:
        jobs = (self.jobs.find_pending_job(source, except_queues) for source in sources)
        return next(filter(None, jobs), None)

    @contextmanager
    def _record_errors(self, activity: Activity) -> Iterator[None]:
        """Log an error when it begins and when it ends, however long it lasts."""
        try:
            yield
        except Exception as error:
            is_expected = isinstance(error, MrtuneError)
            self.error_counts[activity] += 1
            if activity not in self.errors:
                logger.error("%s fails: %s", activity.capitalize(), error, exc_info=not is_expected)
            self.errors[activity] = str(error) if is_expected else redact_secrets(repr(error))
        else:
            if self.errors.pop(activity, None):
                logger.info("%s works again", activity.capitalize())
        self.progress_time_s = time.monotonic()


def build_policy(config: Config) -> DecisionPolicy:
    return DecisionPolicy(
        objective=config.objective,
        allow=sorted(set(config.allow)),
        ranges=config.ranges,
        exclude_users=config.exclude_users,
        exclude_queues=config.exclude_queues,
    )
