"""The period that a set of job histories really covers."""

from dataclasses import dataclass

from connectors.config.reader import SiteConf
from simulator.hadoop.application import ApplicationRun
from simulator.units import DAY_MS

_RETENTION_KEY = "mapreduce.jobhistory.max-age-ms"
_DEFAULT_RETENTION_MS = 7 * DAY_MS


@dataclass(frozen=True)
class HistorySpan:
    """The finish times of the oldest and newest jobs read. They are None if there was no job."""

    first_finish_ms: int | None = None
    last_finish_ms: int | None = None
    job_count: int = 0

    def including(self, run: ApplicationRun) -> HistorySpan:
        finish_ms = run.finish_ms or run.submit_ms
        return HistorySpan(
            min(self.first_finish_ms or finish_ms, finish_ms),
            max(self.last_finish_ms or finish_ms, finish_ms),
            self.job_count + 1,
        )


def get_retention_ms(site: SiteConf) -> int:
    """Return how long the JobHistory Server keeps a history, according to the site files."""
    value = site.get(_RETENTION_KEY)
    return int(value) if value.isdecimal() else _DEFAULT_RETENTION_MS
