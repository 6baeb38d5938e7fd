"""How defaults reach a job: through each key that it uses and does not set itself."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from simulator.hadoop import jvm
from simulator.hadoop.conf_values import Conf
from simulator.hadoop.failures import Role
from simulator.hadoop.jvm import JvmFlag
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import (
    get_effective_settings,
    get_jvm_rejection_reason,
    get_user_jvm_options,
    render_settings,
)
from simulator.hadoop.mapreduce.parameters import PARAMETERS, ROLES
from simulator.hadoop.mapreduce.records import HIVE_SERVER, JOB_CODE, JobRun
from simulator.hadoop.parameter import ParameterKind, Settings

JVM_KEYS = frozenset(
    {
        keys.SHARED_JVM_OPTIONS,
        *(parameter.key for parameter in PARAMETERS.values() if parameter.flag),
    }
)
# Job submission and drivers write these two, whatever the site files say.
_CLIENT_KEYS = {PARAMETERS["maps_hint"].key, PARAMETERS["combine_files"].key}
DEFAULT_KEYS = (JVM_KEYS | {parameter.key for parameter in PARAMETERS.values()}) - _CLIENT_KEYS
HADOOP_2_JVM_OPTIONS = "-Xmx200m"  # mapred.child.java.opts in its mapred-default.xml

# These differ between jobs, and do not affect how a default changes a job's settings.
_JOB_SPECIFIC_KEYS = {
    *_CLIENT_KEYS,
    *keys.CLASS_KEYS,
    *keys.OUTPUT_KEYS,
    keys.INPUT_FILES,
    keys.CODE_DIGEST,
}
# A map-only job has no sort, no map output and no reducer. No default gives it one, as `apply`
# never changes mapreduce.job.reduces from or to 0.
_UNUSED_BY_MAP_ONLY_JOBS = frozenset(
    {
        *(name for name, parameter in PARAMETERS.items() if parameter.role == Role.REDUCE),
        *("reduces", "slowstart", "compress", "codec"),
        *("sort_mb", "spill_percent", "sort_factor", "combine_spills"),
    }
)

_ConfItems = frozenset[tuple[str, str]]


def build_site_conf(site_values: Conf, newest_job_conf: Conf) -> dict[str, str]:
    """Return the configuration of a job that sets nothing.

    Site files do not show which major release reads them, so `newest_job_conf` decides that.
    """
    if keys.HEAP_RATIO in newest_job_conf:
        built_in_values = {keys.HEAP_RATIO: "0.8"}
    else:
        built_in_values = {keys.SHARED_JVM_OPTIONS: HADOOP_2_JVM_OPTIONS}
    return built_in_values | keys.filter_allowed_keys(site_values)


def get_overridden_keys(run: JobRun) -> frozenset[str]:
    """Return the keys whose value in `run` does not come from the defaults."""
    # A key that HiveServer2 lets no session set still comes from the site files.
    return frozenset(key for key, source in run.pinned.items() if source != HIVE_SERVER)


class DefaultsInheritance:
    """The settings that the job of `run` would get from `site_conf`, and from new defaults.

    Attributes:
        current_settings: Its settings if it ran now. The defaults may have changed since `run`.
        drift: The part of `current_settings` that differs from the settings of `run`.
    """

    def __init__(self, run: JobRun, site_conf: Conf) -> None:
        self._pinned = run.pinned
        self._overridden_keys = get_overridden_keys(run)
        self._conf = self._build_current_conf(run, site_conf)
        is_map_only = run.reduces == 0
        self._unused_names = _UNUSED_BY_MAP_ONLY_JOBS if is_map_only else frozenset()
        self._roles = (Role.MAP, Role.AM) if is_map_only else ROLES

        recorded_settings = get_effective_settings(run.conf)
        if is_map_only:
            recorded_settings["reduces"] = 0
        self.drift = self._remove_unused(
            diff_settings(recorded_settings, get_effective_settings(self._conf))
        )
        self.current_settings = recorded_settings | self.drift

        # Without these keys, most jobs have equal items, and share one cached result.
        ignored_keys = _JOB_SPECIFIC_KEYS | (self._overridden_keys & {PARAMETERS["reduces"].key})
        self._conf_items = frozenset(
            item for item in self._conf.items() if item[0] not in ignored_keys
        )

    def compute_changes(self, defaults: Mapping[str, str]) -> dict[str, Any]:
        """Return the new value of each parameter that `defaults` change for this job."""
        inherited_items = frozenset(self._select_inherited(defaults).items())
        return self._remove_unused(_compute_changes(self._conf_items, inherited_items))

    def get_jvm_rejection_reason(self, defaults: Mapping[str, str]) -> str | None:
        """Return why `defaults` could stop one of this job's JVMs from starting, or None."""
        jvm_keys = defaults.keys() & JVM_KEYS
        if not jvm_keys:
            return None
        new_conf = self._conf | self._select_inherited(defaults)
        for key in jvm_keys:
            if (
                self._pinned.get(key) == JOB_CODE
                and jvm.read_flag(defaults[key], JvmFlag.COLLECTOR)
                and jvm.read_flag(new_conf.get(key, ""), JvmFlag.COLLECTOR)
            ):
                return "its code selects a collector, and may append that to the default options"
        if find_jvm_startup_error(self._conf, self._roles):
            return None  # the new defaults are not the cause
        return find_jvm_startup_error(new_conf, self._roles)

    def _build_current_conf(self, run: JobRun, site_conf: Conf) -> dict[str, str]:
        inherited_keys = {*DEFAULT_KEYS, *keys.ADMIN_JVM_OPTIONS.values()} - self._overridden_keys
        variables = {key: value for key, value in site_conf.items() if key not in keys.ALLOWED_KEYS}
        job_values = {key: value for key, value in run.conf.items() if key not in inherited_keys}
        # The job keeps its heap ratio if the site has none, as that marks its Hadoop release.
        site_keys = inherited_keys | ({keys.HEAP_RATIO} - self._overridden_keys)
        site_values = {key: site_conf[key] for key in site_keys & site_conf.keys()}
        return variables | job_values | site_values

    def _select_inherited(self, defaults: Mapping[str, str]) -> dict[str, str]:
        return {key: value for key, value in defaults.items() if key not in self._overridden_keys}

    def _remove_unused(self, changes: Settings) -> dict[str, Any]:
        return {name: value for name, value in changes.items() if name not in self._unused_names}


@lru_cache(maxsize=2**14)
def _compute_changes(conf_items: _ConfItems, new_items: _ConfItems) -> Settings:
    new_settings = get_effective_settings(dict(conf_items) | dict(new_items))
    return diff_settings(_get_cached_settings(conf_items), new_settings)


@lru_cache(maxsize=2**10)
def _get_cached_settings(conf_items: _ConfItems) -> Settings:
    return get_effective_settings(dict(conf_items))


def render_defaults(changes: Settings, site_conf: Conf) -> dict[str, str]:
    """Return the keys that make `changes` for a job that sets nothing.

    A new mapreduce.map.java.opts would hide mapred.child.java.opts, and its heap, from every job
    that sets it. So where the site has no options for a role, a flag goes into the shared key.
    """
    flag_names = [name for name in changes if PARAMETERS[name].kind == ParameterKind.JVM_OPTION]
    other_changes = {name: value for name, value in changes.items() if name not in flag_names}
    defaults = render_settings(other_changes, site_conf)
    for name in flag_names:
        parameter = PARAMETERS[name]
        conf = {**site_conf, **defaults}
        options = get_user_jvm_options(conf, parameter.role)
        if jvm.read_flag(options, parameter.flag) != changes[name]:
            has_role_key = parameter.role == Role.AM or parameter.key in conf
            key = parameter.key if has_role_key else keys.SHARED_JVM_OPTIONS
            defaults[key] = jvm.write_flag(options, parameter.flag, changes[name])
    return defaults


def find_jvm_startup_error(conf: Conf, roles: Collection[Role] = ROLES) -> str | None:
    for role in roles:
        if reason := get_jvm_rejection_reason(conf, role):
            return f"a JVM would not start: {reason}"
    return None


def diff_settings(before: Settings, after: Settings) -> dict[str, Any]:
    """Return the items of `after` that differ from `before`."""
    return {name: value for name, value in after.items() if value != before[name]}
