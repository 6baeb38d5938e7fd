"""The daemon's lifecycle: start, reloads, the watchdog, and shutdown."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, NoReturn, override

from connectors.config.reader import SiteConf
from connectors.local.file_lock import acquire_file_lock
from connectors.local.state_directory import ensure_state_directory
from simulator.errors import MrtuneError
from simulator.hadoop.redaction import redact_secrets
from tuner.service.config import Config
from tuner.service.monitoring import MonitoringServer, is_stalled
from tuner.service.preflight import check_directories, create_directories
from tuner.service.systemd import SystemdNotifier
from tuner.service.timers import Timers
from tuner.service.worker import Worker
from tuner.terminal.formatting import sanitize_text

SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}

_LISTEN_OFF = "off"
_MAX_BUSY_LOOP_S = 120  # of back-to-back rounds, after which the other timers get their turn
_MAINTENANCE_INTERVAL_S = 3600
_CLUSTER_CHECK_INTERVAL_S = 120
_OVERVIEW_INTERVAL_S = 30
_TICK_S = 1
_SHUTDOWN_TIMEOUT_S = 5

logger = logging.getLogger("mrtune")


class Daemon:
    """SIGNALS must be blocked before any thread starts, because one thread waits for them."""

    def __init__(self, load_configuration: Callable[[], tuple[Config, SiteConf]]) -> None:
        self._load_configuration = load_configuration
        self._systemd = SystemdNotifier()
        self._work_lock = threading.Lock()
        self._signals: SimpleQueue[int] = SimpleQueue()
        self._server: MonitoringServer | None = None
        self._timers = Timers()

    def serve(self) -> NoReturn:
        _configure_logging()
        state_directory = ensure_state_directory()
        busy_message = (
            f"another daemon is already running on {state_directory}. Stop it, or set MRTUNE_HOME."
        )
        with acquire_file_lock(state_directory / "daemon.lock", busy_message):
            config, site = self._load_configuration()
            self._worker = Worker(config, site)
            self._apply_configuration(config, site)
            self._timers.start()
            threading.Thread(target=self._receive_signals, daemon=True).start()
            self._systemd.notify("READY=1")
            self._supervise()
            self._systemd.notify("STOPPING=1")
            self._worker.is_stopping = True
            self._timers.stop()
            self._work_lock.acquire(timeout=_SHUTDOWN_TIMEOUT_S)
            logger.info("Stopped")
            os._exit(0)  # a request may hang for minutes, and every write is atomic

    def _supervise(self) -> None:
        """Handle reloads, clock jumps and the watchdog, until SIGTERM or SIGINT arrives."""
        watchdog_interval_s = self._systemd.watchdog_interval_s
        while True:
            try:
                received = self._signals.get(timeout=min(watchdog_interval_s or _TICK_S, _TICK_S))
            except Empty:
                received = None
            if received == signal.SIGHUP:
                self._reload_configuration()
            elif received:
                return
            self._timers.check_clock()
            if watchdog_interval_s and not is_stalled(self._worker):
                self._systemd.notify("WATCHDOG=1")

    def _receive_signals(self) -> None:
        # Not `sigtimedwait`, which reports a spurious signal after a long SIGSTOP.
        while True:
            self._signals.put(signal.sigwait(SIGNALS))

    def _reload_configuration(self) -> None:
        self._systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            self._apply_configuration(*self._load_configuration())
            status = "Reloaded the configuration"
            logger.info(status)
        except MrtuneError as error:
            status = f"Keeping the old configuration: {sanitize_text(str(error))}"
            logger.error(status)
        self._systemd.notify("READY=1", f"STATUS={status}")

    def _apply_configuration(self, config: Config, site: SiteConf) -> None:
        """Apply `config`, or raise before anything has changed."""
        create_directories(config)
        check_directories(config)
        self._listen_on(config.listen)
        worker = self._worker
        worker.configure(config, site)
        self._timers.schedule(
            {
                self._run_rounds: config.poll_seconds,
                worker.run_maintenance: _MAINTENANCE_INTERVAL_S,
                worker.check_cluster: _CLUSTER_CHECK_INTERVAL_S,
                worker.write_overview: _OVERVIEW_INTERVAL_S,
            }
        )
        logger.info(
            "Following the cluster of %s, and publishing to %s",
            *(site.directory, config.published_directory),
        )
        if self._server:
            logger.info("Health and metrics are at %s", self._server.url)

    def _listen_on(self, address: str) -> None:
        """Move the monitoring server. The old one closes first, as it may hold the same port."""
        previous_address = self._server.address if self._server else _LISTEN_OFF
        if address == previous_address:
            return
        if self._server:
            self._server.close()
            self._server = None
        try:
            if address != _LISTEN_OFF:
                self._server = MonitoringServer(address, self._worker)
        except MrtuneError:
            self._listen_on(previous_address)
            raise

    def _run_rounds(self) -> None:
        end_s = time.monotonic() + _MAX_BUSY_LOOP_S
        with self._work_lock:
            has_work = not self._worker.is_stopping
            while has_work and time.monotonic() < end_s:
                has_work = self._worker.run_round()


class _LogFormatter(logging.Formatter):
    """Any user of the cluster controls parts of the messages, and of unexpected exceptions."""

    @override
    def formatMessage(self, record: logging.LogRecord) -> str:
        return sanitize_text(super().formatMessage(record))

    @override
    def formatException(self, ei: Any) -> str:
        lines = redact_secrets(super().formatException(ei)).split("\n")
        return "\n".join(f"  {sanitize_text(line)}" for line in lines)


def _configure_logging() -> None:
    timestamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    handler = logging.StreamHandler()
    handler.setFormatter(_LogFormatter(f"{timestamp}%(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.INFO, force=True)
    logging.getLogger("matplotlib").setLevel(logging.WARNING)
    logging.getLogger("apscheduler").setLevel(logging.ERROR)  # a long round is no error
