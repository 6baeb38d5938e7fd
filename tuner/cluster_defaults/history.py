"""The runs that defaults are chosen for, and the period that they cover."""

from collections.abc import Iterator, Sequence

from connectors.history.span import HistorySpan
from simulator.hadoop.mapreduce.records import JobRun
from tuner.advice.history_loader import read_runs
from tuner.store.job_detail import iterate_untuned_runs


class ObservedHistory:
    """Iterates over the runs of `sources`; without any, over the cluster's and the daemon's.

    Attributes:
        span: The period of the histories that have been read.
        stored_span: The period of the daemon's runs that are older. It keeps few of each job.
    """

    def __init__(self, sources: Sequence[str], since_ms: int | None) -> None:
        self._sources = sources
        self.since_ms = since_ms
        self.span = HistorySpan()
        self.stored_span = HistorySpan()

    def __iter__(self) -> Iterator[JobRun]:
        job_ids = set()
        for run in read_runs(self._sources or ["cluster"], self.since_ms):
            if run.job_id not in job_ids:
                job_ids.add(run.job_id)
                self.span = self.span.including(run)
                yield run
        if self._sources:
            return
        for run in self._read_stored_runs():
            finish_ms = run.finish_ms or 0
            if run.job_id not in job_ids and finish_ms >= (self.since_ms or 0):
                job_ids.add(run.job_id)
                if self.span.first_finish_ms is None or finish_ms < self.span.first_finish_ms:
                    self.stored_span = self.stored_span.including(run)
                yield run

    def _read_stored_runs(self) -> Iterator[JobRun]:
        return (run for run in iterate_untuned_runs() if isinstance(run, JobRun))
