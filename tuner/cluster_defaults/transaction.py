"""Applies a change to the defaults, so that a rollback can follow an interruption at any step."""

import time
from collections.abc import Mapping

from connectors.cluster_defaults import Target
from connectors.cluster_defaults.cloudera import remove_heap_flag
from connectors.cluster_defaults.edits import EditStatus, apply_edits
from connectors.config.reader import SiteConf
from connectors.local.state_directory import get_state_directory
from simulator.errors import ConfigurationError, MrtuneError
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings
from simulator.hadoop.mapreduce.parameters import PARAMETERS
from tuner.cluster_defaults import change_log, rollback
from tuner.cluster_defaults.change_log import Change, ChangeState
from tuner.cluster_defaults.inheritance import JVM_KEYS


def check_target_ready(target: Target) -> None:
    """Raise if `target` has an interrupted change, or someone else's undeployed one."""
    for change in _load_active_changes(target):
        if change.state is not ChangeState.APPLIED:
            raise ConfigurationError(
                f"change {change.number} to {target.name} was interrupted",
                f"Run `mrtune rollback {change.number}` first",
            )
    if target.has_undeployed_changes():
        raise rollback.UndeployedChangesError(target)


def apply_settings(
    target: Target, site: SiteConf, settings: Mapping[str, str]
) -> tuple[Change, list[str]]:
    """Write, read back and deploy `settings`, and return the record and the backups' paths.

    `site` is the configuration that they were chosen for. The caller holds the change log's lock.
    """
    fingerprint = target.compute_fingerprint(settings.keys())
    check_target_ready(target)  # after the fingerprint, which thus covers no undeployed change
    # This change may write the same values again, and so hide an earlier rollback.
    for earlier_change in _load_active_changes(target):
        if not rollback.find_overriding_change(target, earlier_change):
            rollback.detect_unrecorded_rollback(target, earlier_change)
    edits = target.plan_edits(settings)
    texts = target.read_texts([edit.location for edit in edits])
    if _filter_site(target.load_site_conf()) != _filter_site(site) or any(
        edit.get_status(texts[edit.location]) is not EditStatus.NOT_APPLIED for edit in edits
    ):
        raise ConfigurationError(
            f"the defaults in {target.name} were modified concurrently, so nothing was written",
            "Run `mrtune apply` again",
        )
    change = Change(
        number=max(change_log.list_change_numbers(), default=0) + 1,
        time=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        address=target.address,
        settings=dict(settings),
        edits=edits,
        fingerprint=fingerprint,
        state_directory=str(get_state_directory()),
    )
    change.save_state(ChangeState.WRITING)
    try:
        backup_paths = target.create_backups(texts, change.label)
        target.write_texts(texts, apply_edits(texts, edits), change.label)
        _verify_settings(target, settings)
        if target.compute_fingerprint(settings.keys()) != fingerprint:
            raise rollback.UndeployedChangesError(target)
        change.save_state(ChangeState.DEPLOYING)
        target.deploy_changes()
        change.save_state(ChangeState.APPLIED)
    except MrtuneError as error:
        outcome = _roll_back_failed_change(target, change)
        error.hint = f"{outcome}. {error.hint}" if error.hint else outcome
        raise
    return change, backup_paths


def _load_active_changes(target: Target) -> list[Change]:
    """Return this state directory's own changes to `target` that are not rolled back."""
    return [
        change
        for change in map(change_log.load_change, change_log.list_change_numbers())
        if change.address == target.address
        and change.state is not ChangeState.ROLLED_BACK
        and not change.is_copy()
    ]


def _roll_back_failed_change(target: Target, change: Change) -> str:
    """Try to roll `change` back, and return a sentence on the outcome."""
    try:
        rollback.execute_rollback(rollback.plan_rollback(target, change))
    except MrtuneError:
        return f"Change {change.number} is partly applied: run `mrtune rollback {change.number}`"
    return "The change was rolled back"


def _filter_site(site: SiteConf) -> tuple[dict[str, str], frozenset[str]]:
    """Return the values and final keys that a choice of defaults depends on."""
    return keys.filter_allowed_keys(site.values), site.finals & keys.ALLOWED_KEYS


def _verify_settings(target: Target, settings: Mapping[str, str]) -> None:
    """Raise unless clients get `settings`.

    Texts are not compared, as Cloudera Manager reformats numbers and moves the heap flag.
    """
    values = target.load_site_conf().values
    actual = get_effective_settings(values)
    expected = get_effective_settings({**values, **settings})
    overridden_keys = {PARAMETERS[name].key for name in expected if actual[name] != expected[name]}
    overridden_keys |= settings.keys() - values.keys()
    for key in settings.keys() & values.keys() & JVM_KEYS:
        if remove_heap_flag(values[key]).split() != remove_heap_flag(settings[key]).split():
            overridden_keys.add(key)
    if overridden_keys:
        raise ConfigurationError(
            f"another definition in {target.name} overrides {', '.join(sorted(overridden_keys))}"
        )
