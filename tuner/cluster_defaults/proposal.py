"""Proposes new defaults from a history and the current ones, with their effect on each job."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from connectors.config.reader import SiteConf
from connectors.http.addresses import get_host, is_loopback, is_wildcard
from simulator.errors import ConfigurationError, HistoryError, NotValidError, UsageError
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.conf_values import Conf
from simulator.hadoop.mapreduce.effective_settings import get_effective_conf
from simulator.hadoop.mapreduce.records import JobRun
from tuner.advice.run_groups import RunGroup
from tuner.cluster_defaults.constraints import get_rejection_reason
from tuner.cluster_defaults.inheritance import build_site_conf, get_overridden_keys
from tuner.cluster_defaults.job_impact import ObservedJob
from tuner.cluster_defaults.job_variants import JobVariant, group_variants
from tuner.cluster_defaults.search import DefaultsCheck, search_defaults
from tuner.cluster_defaults.unmodelled_jobs import UnmodelledJob, UnseenJob
from tuner.terminal.formatting import report_progress, sanitize_text
from tuner.tuning.objective import Objective
from tuner.tuning.safety.guard import get_granted_permissions

_PROGRESS_INTERVAL = 100  # jobs
_RESOURCE_MANAGER_KEY_PREFIXES = ("yarn.resourcemanager.hostname", "yarn.resourcemanager.address")
_TOTAL_FIELDS = (
    "baseline_runtime_s",
    "predicted_runtime_s",
    "baseline_memory_gb_s",
    "predicted_memory_gb_s",
)


@dataclass(frozen=True)
class JobPrediction:
    """One job variant's simulated run. The field names are keys of `apply --json`."""

    job_id: str
    name: str
    user: str
    runs: int
    baseline_runtime_s: float
    predicted_runtime_s: float
    baseline_memory_gb_s: float
    predicted_memory_gb_s: float
    saving_s: float  # over all its runs
    sets_itself: Sequence[str]  # the new defaults that it overrides


@dataclass(frozen=True)
class UncheckedJob:
    """A job that could not be simulated. The field names are keys of `apply --json`."""

    job_id: str
    name: str
    why: str


@dataclass(frozen=True)
class DefaultsProposal:
    """The field names are keys of `apply --json`. Runtime and memory are totals over all runs."""

    settings: Mapping[str, str]
    before: Mapping[str, str | None]  # None where the site does not set the key
    hadoop_defaults: Mapping[str, str]  # of those keys
    baseline_runtime_s: float
    predicted_runtime_s: float
    baseline_memory_gb_s: float
    predicted_memory_gb_s: float
    jobs: Sequence[JobPrediction]  # the largest saving first
    unchecked: Sequence[UncheckedJob]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def propose_defaults(
    runs: Iterable[JobRun],
    get_cluster: Callable[[RunGroup], Cluster],
    site: SiteConf,
    objective: Objective,
    requested_settings: Mapping[str, str],
) -> DefaultsProposal:
    """Return `requested_settings` after checking them, or, if empty, the result of a search.

    Raises UsageError if a setting is not permitted, and NotValidError if it would harm a job.
    """
    variants = group_variants(runs)
    if not variants:
        raise HistoryError(
            "there is no finished job to choose defaults for", "Name a source, or widen --since"
        )
    latest_runs = (variant.runs.latest for variant in variants)
    newest_run = max(latest_runs, key=lambda run: (bool(run.conf), run.submit_ms))
    site_conf = build_site_conf(site.values, newest_run.conf)
    effective_conf = get_effective_conf(site_conf) | site_conf  # raises for an invalid site value
    jobs, unmodelled_jobs, unchecked_jobs = _model_jobs(variants, get_cluster, site_conf, objective)
    unseen_job = UnseenJob(jobs, site_conf)
    check_constraints = partial(
        get_rejection_reason,
        site_conf=site_conf,
        final_keys=site.finals,
        permissions=objective.allow | _get_implicit_permissions(jobs, site),
    )

    if requested_settings:
        settings = {
            key: value for key, value in requested_settings.items() if site.values.get(key) != value
        }
        if reason := check_constraints(settings):
            raise UsageError(reason)
    else:
        checks: list[DefaultsCheck] = [check_constraints, unseen_job.get_rejection_reason]
        settings = search_defaults(jobs, unmodelled_jobs, site_conf, objective, checks)
    _check_jobs([*jobs, *unmodelled_jobs], unseen_job, settings)

    predictions = [_predict_job(job, settings) for job in jobs]
    totals = {
        name: round(sum(job.runs * getattr(job, name) for job in predictions), 3)
        for name in _TOTAL_FIELDS
    }
    return DefaultsProposal(
        settings=settings,
        before={key: site.values.get(key) for key in settings},
        hadoop_defaults={
            key: effective_conf.get(key, "") for key in settings if key not in site.values
        },
        **totals,
        jobs=sorted(predictions, key=lambda job: -job.saving_s),
        unchecked=unchecked_jobs,
    )


def _model_jobs(
    variants: Sequence[JobVariant],
    get_cluster: Callable[[RunGroup], Cluster],
    site_conf: Conf,
    objective: Objective,
) -> tuple[list[ObservedJob], list[UnmodelledJob], list[UncheckedJob]]:
    jobs = []
    unmodelled_jobs = []
    unchecked_jobs = []
    for count, variant in enumerate(variants, 1):
        if count % _PROGRESS_INTERVAL == 0:
            report_progress(f"Modelled {count:,} of {len(variants):,} jobs")
        try:
            jobs.append(ObservedJob(variant, get_cluster, site_conf, objective.allow))
        except (HistoryError, ConfigurationError) as error:
            run = variant.runs.latest
            unchecked_jobs.append(UncheckedJob(run.job_id, run.name, str(error)))
            with suppress(ConfigurationError):  # Hadoop cannot parse its settings either
                unmodelled_jobs.append(UnmodelledJob(variant, get_cluster(variant.runs), site_conf))
    if not jobs:
        first = unchecked_jobs[0]
        raise HistoryError(f"no job can be simulated. {first.job_id}: {first.why}")
    return jobs, unmodelled_jobs, unchecked_jobs


def _get_implicit_permissions(jobs: Sequence[ObservedJob], site: SiteConf) -> set[str]:
    """Return the permissions that need no `--allow`, because `site` has only one host."""
    # Histories from one host do not show that this site has only one.
    if any(job.cluster.inferred for job in jobs) and not _has_local_resource_manager(site):
        return set()
    return set.intersection(*(get_granted_permissions((), job.cluster) for job in jobs))


def _has_local_resource_manager(site: SiteConf) -> bool:
    addresses = (
        site.get(key) for key in site.values if key.startswith(_RESOURCE_MANAGER_KEY_PREFIXES)
    )
    return all(is_wildcard(address) or is_loopback(get_host(address)) for address in addresses)


def _check_jobs(
    jobs: Iterable[ObservedJob | UnmodelledJob], unseen_job: UnseenJob, settings: Mapping[str, str]
) -> None:
    hint = "Nothing was changed"
    for job in jobs:
        if reason := job.get_rejection_reason(settings):
            label = f"{job.run.job_id} ({sanitize_text(job.run.name)})"
            raise NotValidError(f"these defaults do not suit {label}: {reason}", hint)
    if reason := unseen_job.get_rejection_reason(settings):
        raise NotValidError(f"these defaults do not suit a job that sets nothing: {reason}", hint)


def _predict_job(job: ObservedJob, settings: Mapping[str, str]) -> JobPrediction:
    impact = job.predict_impact(settings)
    runtime_s = job.runtime_s * impact.runtime_ratios.item()
    return JobPrediction(
        job_id=job.run.job_id,
        name=job.run.name,
        user=job.run.user,
        runs=job.run_count,
        baseline_runtime_s=round(job.runtime_s, 3),
        predicted_runtime_s=round(runtime_s, 3),
        baseline_memory_gb_s=round(job.memory_gb_s, 3),
        predicted_memory_gb_s=round(job.memory_gb_s * impact.memory_ratios.item(), 3),
        saving_s=round(job.run_count * (job.runtime_s - runtime_s), 1),
        sets_itself=sorted(settings.keys() & get_overridden_keys(job.run)),
    )
