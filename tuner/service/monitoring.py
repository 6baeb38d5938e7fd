"""`/health` and `/metrics`. The metrics name no job and no user."""

import json
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.process_collector import ProcessCollector
from prometheus_client.registry import Collector

from connectors.local.clock import get_time_ms
from simulator.errors import ConfigurationError
from tuner.service.worker import Worker
from tuner.store.queries import list_jobs

_STALL_TIMEOUT_S = 900  # longer than all the timeouts of one job's requests together


class Health(NamedTuple):
    """The field names are the keys of `/health`."""

    status: str
    faults: dict[str, str]
    last_look_s_ago: float | None
    backlog: int


def is_stalled(worker: Worker) -> bool:
    idle_s = time.monotonic() - worker.progress_time_s
    return idle_s > _STALL_TIMEOUT_S + worker.config.poll_seconds


def get_health(worker: Worker) -> Health:
    errors = dict(worker.errors)
    if is_stalled(worker):
        errors["working"] = "no progress"
    status = "starting"
    listing_age_s = None
    if worker.listing_time_s is not None:
        status = "ok"
        listing_age_s = round(time.monotonic() - worker.listing_time_s, 1)
    return Health(
        "stalled" if errors else status, errors, listing_age_s, worker.history_queue.backlog
    )


class WorkerCollector(Collector):
    """The metrics of docs/configuration.md."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def collect(self) -> Iterator[Metric]:
        worker = self._worker
        health = get_health(worker)
        yield GaugeMetricFamily(
            "mrtune_healthy", "1 while all work succeeds", health.status == "ok"
        )
        yield GaugeMetricFamily(
            "mrtune_last_look_timestamp_seconds",
            "When the history was listed",
            worker.listing_timestamp_s,
        )
        yield GaugeMetricFamily("mrtune_backlog", "Finished jobs still to be read", health.backlog)
        queue = worker.history_queue
        yield _add_samples(
            CounterMetricFamily("mrtune_histories", "Since the start", labels=["outcome"]),
            {"read": queue.read_count, "set aside": queue.skipped_count},
        )
        yield _add_samples(
            CounterMetricFamily("mrtune_faults", "Since the start", labels=["work"]),
            dict(worker.error_counts),
        )
        with suppress(ConfigurationError):  # /health reports an unusable database
            yield from self._collect_job_metrics()

    def _collect_job_metrics(self) -> Iterator[Metric]:
        jobs = list_jobs()
        yield _add_samples(
            GaugeMetricFamily("mrtune_jobs", "Stored jobs", labels=["status"]),
            Counter(job.status for job in jobs),
        )
        yield GaugeMetricFamily(
            "mrtune_saved_seconds", "Over the stored runs", sum(job.saved_s for job in jobs)
        )
        yield GaugeMetricFamily(
            "mrtune_saved_memory_gigabyte_seconds",
            "Over the stored runs",
            sum(job.saved_gb_s for job in jobs),
        )
        trial_count = self._worker.jobs.count_pending_trials(get_time_ms())
        yield GaugeMetricFamily("mrtune_trials", "Published, and not yet judged", trial_count)


def _add_samples(
    family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[str, int]
) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family


class _RequestHandler(BaseHTTPRequestHandler):
    server: MonitoringServer
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self._send_reply(
                HTTPStatus.OK, CONTENT_TYPE_LATEST, generate_latest(self.server.metrics)
            )
        elif path == "/health":
            health = get_health(self.server.worker)
            status = HTTPStatus.OK if health.status == "ok" else HTTPStatus.SERVICE_UNAVAILABLE
            body = json.dumps(health._asdict()).encode() + b"\n"
            self._send_reply(status, "application/json", body)
        else:
            self._send_reply(HTTPStatus.NOT_FOUND, "text/plain", b"Try /health or /metrics.\n")

    def log_message(self, *_: Any, **__: Any) -> None:
        pass

    def _send_reply(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        with suppress(OSError):  # the client has disconnected
            self.end_headers()
            self.wfile.write(body)


class MonitoringServer(ThreadingHTTPServer):
    """Serves on `address`, which is HOST:PORT, from a thread of its own."""

    def __init__(self, address: str, worker: Worker) -> None:
        host, _, port = address.rpartition(":")
        self.address = address
        self.address_family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        self.worker = worker
        self.metrics = CollectorRegistry()
        self.metrics.register(WorkerCollector(worker))
        ProcessCollector(registry=self.metrics)
        try:
            super().__init__((host.strip("[]"), int(port)), _RequestHandler)
        except OSError as error:
            raise ConfigurationError(
                f"cannot listen on {address}: {error.strerror}",
                "Set `listen` to another address, or to off.",
            ) from None
        self.url = f"http://{host}:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
