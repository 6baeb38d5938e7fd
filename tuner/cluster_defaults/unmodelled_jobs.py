"""Jobs that new defaults reach, but whose runtime cannot be simulated."""

from collections.abc import Mapping, Sequence

from simulator.hadoop.application import SUCCEEDED
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.conf_values import Conf
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings
from simulator.hadoop.mapreduce.limits import check_limits
from simulator.hadoop.mapreduce.parameters import PARAMETERS, TASK_ROLES
from simulator.hadoop.parameter import Settings
from simulator.mapreduce.risk import get_available_codecs
from tuner.cluster_defaults.constraints import MEMORY_PARAMETERS
from tuner.cluster_defaults.inheritance import DefaultsInheritance
from tuner.cluster_defaults.job_impact import ObservedJob
from tuner.cluster_defaults.job_variants import JobVariant
from tuner.engines.mapreduce.safety.failure_causes import get_suspect_parameters
from tuner.tuning.safety.failure_exclusions import MEMORY_CAUSES

_PURE_JAVA_CODECS = ("zlib", "gzip", "bzip2")


class UnmodelledJob:
    """An observed job without a usable run. Its configuration shows what would make it fail."""

    def __init__(self, variant: JobVariant, cluster: Cluster, site_conf: Conf) -> None:
        self.run = variant.runs.latest
        self._cluster = cluster
        self._inheritance = DefaultsInheritance(self.run, site_conf)
        if any(run.state == SUCCEEDED and run.maps for run in (self.run, *variant.runs.failed)):
            self._locked_names = MEMORY_PARAMETERS
        else:
            # Every history has jobs that were killed or had a bug. Those lock nothing.
            self._locked_names = MEMORY_PARAMETERS.intersection(
                name
                for failure in variant.failures
                if failure.cause in MEMORY_CAUSES
                for name in get_suspect_parameters(failure)
            )

    def get_rejection_reason(self, defaults: Mapping[str, str]) -> str | None:
        changes = self._inheritance.compute_changes(defaults)
        if changes.keys() & self._locked_names:
            return "it cannot be simulated, so its memory use is unknown"
        before = self._inheritance.current_settings
        if violation := _find_new_violation(before, before | changes, self._cluster):
            return f"it would fail: {violation}"
        return self._inheritance.get_jvm_rejection_reason(defaults)


class UnseenJob:
    """A job outside the history that has reducers, and takes all its settings from `site_conf`.

    The `observed_jobs` may all override a key, or be map-only, and so never reject its default.
    """

    def __init__(self, observed_jobs: Sequence[ObservedJob], site_conf: Conf) -> None:
        self._site_conf = site_conf
        self._current_settings = get_effective_settings(site_conf)
        clusters = (job.cluster for job in observed_jobs)
        self._cluster = max(clusters, key=lambda cluster: cluster.largest_container_mb)
        self._known_codecs = set(_PURE_JAVA_CODECS).union(
            *(get_available_codecs(job.workload, job.cluster) for job in observed_jobs)
        )

    def get_rejection_reason(self, defaults: Mapping[str, str]) -> str | None:
        before = self._current_settings
        after = get_effective_settings({**self._site_conf, **defaults})
        # A job that switches compression on itself gets the default codec too.
        selects_codec = (
            PARAMETERS["codec"].key in defaults or after["compress"] > before["compress"]
        )
        if selects_codec and after["codec"] not in self._known_codecs:
            return "it could fail: the workers are not known to have this codec"
        violation = _find_new_violation(before, after, self._cluster)
        return violation and f"it would fail: {violation}"


def _find_new_violation(before: Settings, after: Settings, cluster: Cluster) -> str | None:
    """Describe a limit that the settings `after` violate and those `before` do not, if any."""
    return min(_list_violations(after, cluster) - _list_violations(before, cluster), default=None)


def _list_violations(settings: Settings, cluster: Cluster) -> set[str]:
    checked = check_limits(settings, cluster, generational=True)
    descriptions = {violation.description for violation, occurs in checked.items() if occurs}
    for role in TASK_ROLES:
        if settings[f"{role}_heap_mb"] > settings[f"{role}_memory_mb"]:
            descriptions.add(f"the {role}'s heap is larger than its container")
    return descriptions
