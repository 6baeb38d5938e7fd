"""Loads the jobs that a command line names, and the cluster that they ran on."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from connectors.history.mapreduce.file_names import HISTORY_SUFFIXES
from connectors.history.mapreduce.sources import is_local_source, read_source
from simulator.errors import ConfigurationError, HistoryError, UsageError
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings
from simulator.hadoop.mapreduce.front_ends import get_skip_reason
from simulator.hadoop.mapreduce.records import JobRun
from simulator.mapreduce.calibration.cluster_inference import infer_cluster
from tuner.advice.run_groups import RunGroup, group_runs
from tuner.engines.mapreduce.diagnostics.failures import require_complete
from tuner.terminal.formatting import report_progress
from tuner.wrapper.launch_metadata import LaunchMetadata, Origin

YARN = "yarn"  # the value of --cluster that means the configured cluster
_PROGRESS_INTERVAL = 1000  # runs


def _report_skipped(problem: object) -> None:
    report_progress(f"mrtune: skipped: {problem}")


def _is_trial(run: JobRun) -> bool:
    metadata = LaunchMetadata.from_text(run.conf.get(keys.LAUNCH_METADATA, ""))
    return metadata is not None and metadata.origin != Origin.RUN


def _read_without_trials(source: str, since_ms: int | None) -> Iterator[JobRun]:
    """Yield the runs of `source`, less those of `tune` and `validate` if it lists many jobs."""
    for run in read_source(source, since_ms, _report_skipped):
        application_id = run.job_id.replace("job_", "application_")
        is_named = source in (run.job_id, application_id) or source.endswith(HISTORY_SUFFIXES)
        if is_named or not _is_trial(run):
            yield run


def read_runs(sources: Sequence[str], since_ms: int | None = None) -> Iterator[JobRun]:
    """Yield the runs of `sources` that finished at or after `since_ms`.

    One unreadable history among many is named on standard error and skipped. So is a run with a
    setting that Hadoop cannot parse.
    """
    runs = (run for source in sources for run in _read_without_trials(source, since_ms))
    for count, run in enumerate(runs, 1):
        if count % _PROGRESS_INTERVAL == 0:
            report_progress(f"Read {count:,} jobs")
        if since_ms and (run.finish_ms or 0) < since_ms:
            continue
        try:
            get_effective_settings(run.conf)
        except ConfigurationError as error:
            _report_skipped(f"{run.job_id}: {error}")
        else:
            yield run


def read_jobs(sources: Sequence[str], since_ms: int | None = None) -> list[RunGroup]:
    """Return the runs of `read_runs` grouped by job, without launchers such as Oozie's."""

    def select_tunable_runs() -> Iterator[JobRun]:
        for run in read_runs(sources, since_ms):
            if reason := get_skip_reason(run):
                _report_skipped(f"{run.job_id}: {reason}")
            else:
                yield run

    jobs = group_runs(select_tunable_runs())
    if not jobs:
        period = " in that time" if since_ms else ""
        raise HistoryError(f"no usable job finished{period} in {', '.join(sources)}")
    return jobs


def read_one_job(sources: Sequence[str]) -> tuple[RunGroup, Cluster]:
    """Return the only job of `sources`, which must have a successful run, and its cluster."""
    jobs = read_jobs(sources)
    if len(jobs) > 1:
        raise UsageError(f"--history holds {len(jobs)} different jobs", "Name one of them.")
    require_complete(jobs[0].latest)
    return jobs[0], get_origin_cluster(jobs[0], sources)


def get_origin_cluster(job: RunGroup, sources: Sequence[str]) -> Cluster:
    """Return the cluster that `job` ran on: YARN's, unless a source is local.

    A local file may come from any cluster, so that cluster is inferred from the history.
    """
    if any(map(is_local_source, sources)):
        return infer_cluster(job.comparable_runs)
    return _fetch_cluster(job.latest.queue)


def load_named_cluster(name: str, defaults: Cluster, queue: str = "") -> Cluster:
    """Return the cluster that `--cluster` names. `defaults` supplies what a file leaves out."""
    if name == YARN:
        return _fetch_cluster(queue)
    from connectors.config.cluster_file import read_cluster  # slow to import

    return read_cluster(Path(name), defaults)


@cache
def _fetch_cluster(queue: str) -> Cluster:
    from connectors.config.reader import load_site_conf
    from connectors.yarn import Yarn  # slow to import

    return Yarn(load_site_conf()).fetch_cluster(queue)
