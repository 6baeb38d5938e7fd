"""Tracks and kills the YARN applications of one launch."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from connectors.config.installation import find_installation
from connectors.config.reader import SiteConf
from connectors.http import client
from connectors.yarn import Application, Yarn
from simulator.errors import ClusterError

POLL_INTERVAL_S = 0.25
KILL_TIMEOUT_S = 60.0

_RELEASE_TIMEOUT_S = 20  # an ApplicationMaster stays for 5 s after its job, to answer clients
_MAX_CLOCK_SKEW_S = 60


class KillFailedError(ClusterError):
    """Applications with `tag` or one of `application_ids` may still be running."""

    def __init__(self, cause: str, tag: str, application_ids: Collection[str]) -> None:
        super().__init__(
            f"cannot kill {', '.join(application_ids) or f'the applications tagged {tag}'}: "
            f"{cause}",
            "Kill them with `yarn application -kill`, or wait until they finish.",
        )
        self.tag = tag
        self.application_ids = application_ids


def is_mapreduce(application: Application) -> bool:
    """Return whether mrtune waits for and kills `application`. A Tez session may be shared."""
    return application.type == "MAPREDUCE"


def parse_application_id(application_id: str) -> tuple[int, int]:
    """Return the start time of the ResourceManager that issued the id, and its sequence number."""
    _, cluster_timestamp, sequence_number = application_id.split("_")
    return int(cluster_timestamp), int(sequence_number)


class ApplicationTracker:
    """The applications of one launch, and never others, since all of them may be killed.

    The ResourceManager keeps only its latest 1,000 finished applications by default, so each
    one is remembered from the moment it is seen.
    """

    def __init__(self, site: SiteConf, tag: str) -> None:
        self.earliest_start_ms = (time.time() - _MAX_CLOCK_SKEW_S) * 1000
        self.applications: dict[str, Application] = {}  # as last seen
        self.tagged_ids: set[str] = set()
        self.evicted_ids: set[str] = set()  # seen or logged, and now unknown to the ResourceManager
        self._earlier_ids: set[str] = set()  # logged, but of an earlier launch
        self._site = site
        self._tag = tag
        self._yarn = Yarn(site)

    def refresh(self, logged_ids: Iterable[str] = ()) -> None:
        """Update the applications that have the tag or one of the client's `logged_ids`."""
        tagged = {app.id: app for app in self._yarn.list_applications(self._tag)}
        self.applications |= tagged
        self.tagged_ids |= tagged.keys()
        self.evicted_ids -= tagged.keys()
        unlisted_ids = {*logged_ids, *self.applications} - tagged.keys()
        for application_id in unlisted_ids - self.evicted_ids - self._earlier_ids:
            known = self.applications.get(application_id)
            if not known or _holds_containers(known):
                self._fetch_application(application_id)

    def get_running_ids(self) -> list[str]:
        """Return the MapReduce applications that were unfinished at the last `refresh`."""
        return [app.id for app in self._get_listed_jobs() if not app.finished]

    def kill_applications(self, logged_ids: Collection[str] = ()) -> None:
        """Kill the running MapReduce applications and wait for them, or raise KillFailedError."""
        try:
            self.refresh(logged_ids)
            for application_id in self.get_running_ids():
                self._kill_application(application_id)
            self._wait_while(self.get_running_ids, KILL_TIMEOUT_S)
        except ClusterError as error:
            unseen_ids = {*logged_ids} - {*self.applications, *self.evicted_ids, *self._earlier_ids}
            running_ids = [*self.get_running_ids(), *sorted(unseen_ids)]
            raise KillFailedError(error.cause, self._tag, running_ids) from error
        if running_ids := self.get_running_ids():
            cause = f"still running {KILL_TIMEOUT_S:.0f} s after the request"
            raise KillFailedError(cause, self._tag, running_ids)

    def wait_for_containers(self) -> None:
        """Wait until the jobs release their containers, so that the next run does not queue."""
        self._wait_while(
            lambda: any(map(_holds_containers, self._get_listed_jobs())), _RELEASE_TIMEOUT_S
        )

    def _get_listed_jobs(self) -> list[Application]:
        return [
            app
            for app in self.applications.values()
            if is_mapreduce(app) and app.id not in self.evicted_ids
        ]

    def _fetch_application(self, application_id: str) -> None:
        try:
            application = self._yarn.fetch_application(application_id)
        except client.NotFoundError:
            self.evicted_ids.add(application_id)
            return
        if application_id in self.applications or application.started_ms >= self.earliest_start_ms:
            self.applications[application_id] = application
        else:  # a script may print the log of an earlier run
            self._earlier_ids.add(application_id)

    def _wait_while(self, condition: Callable[[], object], timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while condition() and time.monotonic() < deadline:
            time.sleep(POLL_INTERVAL_S)
            self.refresh()

    def _kill_application(self, application_id: str) -> None:
        try:
            with suppress(client.NotFoundError):
                self._yarn.kill_application(application_id)
        except ClusterError as rest_error:
            # With Kerberos on RPC only, which is Hadoop's default, REST knows no user to trust.
            if cli_error := _kill_with_yarn_cli(self._site, application_id):
                raise ClusterError(f"{rest_error.cause}; {cli_error}") from rest_error


def _holds_containers(application: Application) -> bool:
    return not application.finished or application.running_containers > 0


def _kill_with_yarn_cli(site: SiteConf, application_id: str) -> str | None:
    """Run `yarn application -kill` with the user's credentials. Return why it failed, if it did."""
    installation = find_installation("hadoop", os.environ)
    program = shutil.which("yarn") or (
        installation and shutil.which(installation.home / "bin/yarn")
    )
    if not program:
        return "`yarn` is not on PATH"
    environment = {**os.environ, "HADOOP_CONF_DIR": str(site.directory)}
    environment.pop("YARN_CONF_DIR", None)
    try:
        result = subprocess.run(
            [program, "application", "-kill", application_id],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=KILL_TIMEOUT_S,
            start_new_session=True,  # so that a second Ctrl-C does not reach it
        )
    except OSError as error:
        return f"cannot run {program}: {error.strerror}"
    except subprocess.TimeoutExpired:
        return f"`yarn application -kill` timed out after {KILL_TIMEOUT_S:.0f} s"
    if result.returncode:
        return f"`yarn application -kill` exited with {result.returncode}"
    return None
