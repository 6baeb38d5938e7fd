"""Reverts a change to the defaults. Callers hold the change log's lock.

A rollback is an emergency stop: it needs no database, and restores the target even if its own
record cannot be saved. Later commands then infer the state from the target.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from connectors.cluster_defaults import ROLLBACK_LABEL_SUFFIX, SiteFilesAddress, Target
from connectors.cluster_defaults.edits import Edit, EditStatus, revert_edits
from connectors.cluster_defaults.targets import open_target
from simulator.errors import ClusterError, ConfigurationError, UsageError
from tuner.cluster_defaults import change_log
from tuner.cluster_defaults.change_log import Change, ChangeState


class UndeployedChangesError(ClusterError):
    def __init__(self, target: Target) -> None:
        super().__init__(
            f"{target.name} has someone else's undeployed client configuration, which mrtune "
            "would deploy too",
            "Deploy or revert it there first",
        )


@dataclass(frozen=True)
class RollbackPlan:
    target: Target
    change: Change
    edits: list[Edit]  # to revert
    conflicting_keys: list[str]  # that someone else has changed since; they are not reverted
    changes_defaults: bool  # also if an interrupted rollback has already reverted the edits


def select_rollback(number: int | None, conf_directory: Path | None) -> RollbackPlan | None:
    """Return the plan for change `number`, or None if that change is already rolled back.

    Without `number`, select the newest change that is in effect, but none to site files outside
    `conf_directory`, if that is given. A corrupt record blocks only its own rollback.
    """
    numbers = change_log.list_change_numbers()
    if number is not None and number not in numbers:
        raise UsageError(f"{change_log.get_log_directory()} has no change {number}")
    open_cached_target = cache(open_target)
    skipped_changes = []
    for change in map(change_log.load_change, numbers if number is None else [number]):
        if change.state is ChangeState.ROLLED_BACK:
            continue
        if change.is_copy():
            raise UsageError(
                f"change {change.number} belongs to the state directory {change.state_directory}, "
                "of which this one is a copy",
                f"Run `MRTUNE_HOME={change.state_directory} mrtune rollback {change.number}`",
            )
        if number is None and _is_outside(change, conf_directory):
            skipped_changes.append(change)
            continue
        target = open_cached_target(change.address)
        if later_change := find_overriding_change(target, change):
            # Reverted afterwards, the later change would bring this one's values back.
            raise UsageError(
                f"change {later_change.number} set keys of change {change.number} again",
                f"Run `mrtune rollback {later_change.number}` first",
            )
        if not detect_unrecorded_rollback(target, change):
            return plan_rollback(target, change)
    if skipped_changes:
        newest = skipped_changes[0]
        raise UsageError(
            f"no change to {conf_directory} is in effect",
            f"To undo the latest change, to {newest.locations[0]}, run "
            f"`mrtune rollback {newest.number}`",
        )
    return None


def find_overriding_change(target: Target, change: Change) -> Change | None:
    """Return the newest later change that is in effect, and sets a key of `change` again."""
    for later_change in _load_later_changes(change):
        if (
            later_change.state is not ChangeState.ROLLED_BACK
            and later_change.address == change.address
            and later_change.settings.keys() & change.settings.keys()
            and not detect_unrecorded_rollback(target, later_change)
        ):
            return later_change
    return None


def detect_unrecorded_rollback(target: Target, change: Change) -> bool:
    """Return whether `change` is recorded as applied, but nothing of it remains in `target`.

    If so, try to record that. No later change to the same keys may be in effect.
    """
    if change.state is not ChangeState.APPLIED:
        return False
    if target.has_backups(change.locations, change.label):
        return False
    plan = plan_rollback(target, change)
    if plan.edits or plan.conflicting_keys or target.has_undeployed_changes():
        return False
    with suppress(ConfigurationError):
        change.save_state(ChangeState.ROLLED_BACK)
    return True


def plan_rollback(target: Target, change: Change) -> RollbackPlan:
    texts = target.read_texts(change.locations)
    statuses = {edit: edit.get_status(texts[edit.location]) for edit in change.edits}
    conflicting_keys = {edit.key for edit in statuses if statuses[edit] is EditStatus.CONFLICT}
    # Two edits may form one key, and reverting one would alter what someone else set in the other.
    edits = [
        edit
        for edit, status in statuses.items()
        if status is EditStatus.APPLIED and edit.key not in conflicting_keys
    ]
    changes_defaults = bool(edits) or change.state is ChangeState.RESTORING
    return RollbackPlan(target, change, edits, sorted(conflicting_keys), changes_defaults)


def execute_rollback(plan: RollbackPlan) -> ConfigurationError | None:
    """Revert the edits of `plan`. Return the error, if the record could not be saved afterwards."""
    target = plan.target
    change = plan.change
    reverted_keys = change.settings.keys() - plan.conflicting_keys
    fingerprint = target.compute_fingerprint(reverted_keys)
    has_undeployed_changes = target.has_undeployed_changes()
    if has_undeployed_changes and change.state is ChangeState.APPLIED:
        raise UndeployedChangesError(target)
    texts = target.read_texts(change.locations)
    if plan_rollback(target, change) != plan:
        raise ConfigurationError(
            f"{target.name} was modified concurrently", "Run `mrtune rollback` again"
        )
    # Someone else's deployment may have shipped values that `apply` only wrote.
    was_deployed = change.state is not ChangeState.WRITING or (
        bool(plan.edits) and not has_undeployed_changes
    )
    if not has_undeployed_changes:
        change.fingerprint = fingerprint
    with suppress(ConfigurationError):
        change.save_state(ChangeState.RESTORING if was_deployed else ChangeState.WRITING)

    target.write_texts(texts, revert_edits(texts, plan.edits), change.label + ROLLBACK_LABEL_SUFFIX)
    if plan_rollback(target, change).edits:
        raise ConfigurationError(f"{target.name} still holds the values of change {change.number}")
    if was_deployed:
        if target.compute_fingerprint(reverted_keys) != change.fingerprint:
            raise ClusterError(
                f"the old values are back in {target.name}, but mrtune does not deploy them with "
                "someone else's undeployed changes",
                "Deploy or revert those, then run `mrtune rollback` again",
            )
        target.deploy_changes()
    target.delete_backups(change.locations, change.label)
    try:
        change.save_state(ChangeState.ROLLED_BACK)
    except ConfigurationError as error:
        return error
    return None


def _is_outside(change: Change, conf_directory: Path | None) -> bool:
    if conf_directory is None or not isinstance(change.address, SiteFilesAddress):
        return False
    return change.address.directory != str(conf_directory)


def _load_later_changes(change: Change) -> Iterator[Change]:
    for number in change_log.list_change_numbers():
        if number > change.number:
            # A corrupt record's values show as conflicts, if it has the same keys.
            with suppress(ConfigurationError):
                yield change_log.load_change(number)
