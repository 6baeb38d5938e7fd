"""The real worker, database, `run` and `tune`, around a simulated cluster and clock.

Only the cluster's clients are replaced. The state is in MRTUNE_HOME, and `run` keeps its launch
journal in a directory of its own, as on an edge node.
"""

import itertools
import os
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import cache, partial
from types import SimpleNamespace
from unittest import mock

from benchmarks.simulated_runs import simulate_run
from connectors.config.reader import load_site_conf
from connectors.history.finished_application import FinishedApplication
from connectors.launch import LaunchResult, OutputDigest
from simulator.errors import ClusterError, HistoryError
from simulator.hadoop.mapreduce import keys
from simulator.units import DAY_MS
from tests.support.history_files import render_conf_xml
from tests.support.real_runs import load_baseline, load_profile
from tuner.search.coordinate_descent import CoordinateDescent
from tuner.service.config import Config
from tuner.service.worker import Worker
from tuner.store import queries
from tuner.store.job_detail import load_job_detail
from tuner.tuning.engine import get_engine
from tuner.wrapper.launch_journal import LaunchJournal
from tuner.wrapper.settings_selection import build_launch_metadata, select_settings

USER = "ann"
HEAP_ERROR = "java.lang.OutOfMemoryError: Java heap space"


class SimulatedClock:
    """Replaces `time.time` and `time.monotonic`. The cluster's clock never jumps."""

    def __init__(self):
        self._read_wall_s = time.time
        self._read_monotonic_s = time.monotonic
        self._start_error_s = 0
        self._elapsed_s = 0
        self.error_s = 0  # of this host's wall clock

    @property
    def cluster_time_ms(self):
        return round((self._read_wall_s() + self._start_error_s + self._elapsed_s) * 1000)

    def read_wall_s(self):
        return self.cluster_time_ms / 1000 + self.error_s

    def read_monotonic_s(self):
        return self._read_monotonic_s() + self._elapsed_s

    def set_time(self, time_ms):
        self._start_error_s = time_ms / 1000 - self._read_wall_s() - self._elapsed_s

    def advance(self, duration_ms):
        self._elapsed_s += max(duration_ms, 0) / 1000


class SimulatedService:
    """A context manager. By default its job is wordcount, searched by coordinate descent."""

    def __init__(self, directory, cluster=None, search_strategy=None):
        self.directory = directory
        self.cluster = cluster or load_baseline("wordcount").cluster
        self.search_strategy = search_strategy or CoordinateDescent()
        self.config = Config()
        self.clock = SimulatedClock()
        self.conf_directory = directory / "conf"
        self.histories = {}  # by job id
        self.corrupt_ids = set()  # of histories that cannot be parsed
        self.unreadable_conf_ids = set()
        self.queues_without_nodes = set()
        self.tagged_ids = defaultdict(set)  # the applications that YARN knows, by tag
        self.tuning_launches = []  # the settings of each launch by `tune` or `validate`
        self.transform_launch = lambda result, settings: result
        self.get_output = lambda settings: "records"
        self.worker = None
        self._numbers = itertools.count(1)

    def __enter__(self):
        self.conf_directory.mkdir(parents=True, exist_ok=True)
        for name in ("core-site.xml", "mapred-site.xml", "yarn-site.xml"):
            (self.conf_directory / name).write_text(render_conf_xml({}))
        self._patches = ExitStack()
        yarn = SimpleNamespace(fetch_cluster=lambda queue: self.cluster)
        variables = {"HADOOP_CONF_DIR": str(self.conf_directory), "HADOOP_USER_NAME": USER}
        for patch in (
            mock.patch.dict(os.environ, variables),
            mock.patch("time.time", self.clock.read_wall_s),
            mock.patch("time.monotonic", self.clock.read_monotonic_s),
            mock.patch("tuner.service.worker.ClusterClients", self._create_clients),
            mock.patch("tuner.oneshot.trial_runner.Yarn", lambda site: yarn),
            mock.patch("connectors.launch.launch_command", self._launch_for_tuning),
            mock.patch("connectors.launch.kill_tagged_launch"),
            mock.patch("connectors.launch.OutputDirectory", self._create_output_directory),
            mock.patch.object(
                get_engine("mapreduce"), "create_search_strategy", lambda: self.search_strategy
            ),
        ):
            self._patches.enter_context(patch)
        return self

    def __exit__(self, *_):
        self._patches.close()

    @property
    def job(self):
        """The most recently run job."""
        return queries.list_jobs()[0]

    @property
    def notes(self):
        return [run.note for run in load_job_detail(self.job).runs]

    @property
    def published_directory(self):
        return self.config.published_directory

    def read_published_files(self):
        return {path.stem: path.read_bytes() for path in self.published_directory.glob("*.json")}

    def write_site_values(self, values):
        (self.conf_directory / "mapred-site.xml").write_text(render_conf_xml(values))

    def start_daemon(self, **config):
        """Start a new worker, as after a restart, with these keys in its configuration."""
        if config:
            self.config = Config(**config)
        self.worker = Worker(self.config, load_site_conf(self.conf_directory))
        self.run_daemon()
        self.worker.run_maintenance()
        self.worker.check_cluster()
        self.run_daemon()

    def run_daemon(self):
        """Let the worker read and decide all that it can."""
        if self.worker is None:
            self.start_daemon()
        while self.worker.run_round():
            pass

    def get_command(self, code=""):
        """Return a command whose script holds `code`."""
        script = self.directory / "job.sh"
        if not script.exists() or script.read_text() != code:
            script.write_text(code)
        return [str(script), "{output}"]

    def compute_context(self, name):
        """Return the context that the job's next launch would have."""
        return build_launch_metadata(self.get_command(), name, ()).context

    def launch(self, name="job", allow=(), code="", delay_ms=DAY_MS):
        """Return the stamp that `run` gives a launch after `delay_ms`."""
        self.clock.advance(delay_ms)
        directory = self.published_directory
        site = load_site_conf(self.conf_directory)
        with self._use_edge_node():
            existing = directory if directory.exists() else None
            return select_settings(self.get_command(code), name, allow, site, existing).stamp

    def simulate_run(self, settings, size=1, failure=None, clock_error_ms=0, **options):
        """Return wordcount's history under `settings`, for `size` times its usual input."""
        profile = load_profile("wordcount")
        profile = profile.scale_input(size * profile.workload.input.total_bytes)
        start_ms = self.clock.cluster_time_ms + clock_error_ms
        run = simulate_run(profile, self.cluster, settings, submit_ms=start_ms, **options)
        if failure is None:
            return run
        attempt = run.attempts[0]._replace(state="FAILED", diagnostics=failure)
        return replace(run, state="FAILED", attempts=[attempt])

    def simulate_launch(self, stamp, tuned_slowdown=1, **options):
        """Return the history of one stage of the launch `stamp`."""
        settings = stamp.proposal.render_settings(load_profile("wordcount").workload.conf)
        if settings and tuned_slowdown != 1:
            options["slowdown"] = tuned_slowdown
        return self.simulate_run(settings, **options)

    def add_history(self, stamp, run):
        """Let `run` finish on the cluster, and return it with its id."""
        conf = run.conf
        if stamp:  # as the history reader returns it
            conf = {**conf, **keys.filter_allowed_keys({keys.LAUNCH_METADATA: stamp.to_text()})}
        run = replace(run, job_id=f"job_1_{next(self._numbers):04}", conf=conf)
        self.histories[run.job_id] = run
        if stamp:
            self.tagged_ids[stamp.tag].add(run.job_id)
        if run.finish_ms < self.clock.cluster_time_ms + DAY_MS:  # else it is misdated
            self.clock.advance(run.finish_ms - self.clock.cluster_time_ms)
        return run

    def end_launch(self, stamp, succeeded=True):
        with self._use_edge_node():
            journal = LaunchJournal(stamp.job_id)
            overlay_path = str(self.directory / "no-overlay")
            journal.close(stamp, journal.open(stamp, overlay_path), succeeded)

    def finish(self, stamp, runs, succeeded=True):
        """Let `runs` finish and the launch `stamp` end, and the daemon read them."""
        for run in runs:
            self.add_history(stamp, run)
        if stamp:
            self.end_launch(stamp, succeeded)
        self.run_daemon()

    def run_job(self, name="job", allow=(), code="", stage_count=1, delay_ms=DAY_MS, **options):
        """Launch the job, let the daemon read it, and return the proposal that it ran with."""
        stamp = self.launch(name, allow, code, delay_ms)
        for _ in range(stage_count):
            self.add_history(stamp, self.simulate_launch(stamp, **options))
        self.finish(stamp, [], succeeded=options.get("failure") is None)
        return stamp.proposal

    def collect_purposes(self, run_count, **options):
        return [self.run_job(**options).purpose for _ in range(run_count)]

    def run_until_converged(self, **options):
        proposals = [self.run_job(**options)]
        while self.job.status == "learning":
            proposals.append(self.run_job(**options))
            assert len(proposals) < 20
        return proposals

    @contextmanager
    def _use_edge_node(self):
        with mock.patch.dict(os.environ, MRTUNE_HOME=str(self.directory / "edge")):
            yield

    def _create_clients(self, site):
        def fetch_cluster(queue=None):
            if queue in self.queues_without_nodes:
                raise ClusterError(f"no NodeManager is running in the partition of {queue}")
            return self.cluster

        poller = SimpleNamespace(poll_finished_applications=self._list_finished_jobs)
        get_cluster = cache(fetch_cluster)
        return SimpleNamespace(
            site=site,
            pollers=[(get_engine("mapreduce"), poller)],
            fetch_cluster=fetch_cluster,
            get_cluster=get_cluster,
            list_tagged_applications=lambda tag: set(self.tagged_ids[tag]),
        )

    def _list_finished_jobs(self, since_ms):
        return [
            FinishedApplication(
                job_id=run.job_id,
                finish_ms=run.finish_ms,
                task_count=run.maps + run.reduces,
                user=run.user,
                name=run.name,
                read=partial(self._read_history, run, self.corrupt_ids, run),
                read_conf=partial(self._read_history, run, self.unreadable_conf_ids, run.conf),
            )
            for run in self.histories.values()
            if run.finish_ms >= since_ms
        ]

    def _read_history(self, run, corrupt_ids, content):
        if run.job_id in corrupt_ids:
            raise HistoryError(f"{run.job_id} is truncated")
        return content

    def _launch_for_tuning(self, site, command, settings, tag, timeout_s):
        stamp = settings[keys.LAUNCH_METADATA]
        settings = {key: value for key, value in settings.items() if key != keys.LAUNCH_METADATA}
        self.tuning_launches.append(settings)
        run = self.add_history(None, self.simulate_run({**settings, keys.LAUNCH_METADATA: stamp}))
        self.tagged_ids[tag].add(run.job_id)
        result = LaunchResult(0, False, [run.job_id], [run], True, "", "its last lines")
        return self.transform_launch(result, settings)

    def _create_output_directory(self, site, parent, name):
        def compute_digest(path):
            content = self.get_output(self.tuning_launches[-1])
            return OutputDigest(1, 1, content, content)

        return SimpleNamespace(
            allocate_path=lambda: nullcontext("/output"), compute_digest=compute_digest
        )
