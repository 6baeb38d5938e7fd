"""Why a parameter is kept out of a search."""

from collections import defaultdict
from collections.abc import Mapping
from enum import StrEnum, auto
from typing import NamedTuple

from simulator.hadoop.parameter import ParameterTable
from simulator.hadoop.permissions import PERMISSIONS, Permission


class LockReason(StrEnum):
    NEEDS_PERMISSION = auto()
    SET_BY_JOB = auto()  # by its code, its command line or its front end
    FINAL = auto()
    DIFFERS_BETWEEN_STAGES = auto()
    UNKNOWN_VALUE = auto()
    UNSUPPORTED = auto()  # the release or the job's classes would ignore or reject a change
    UNSAFE = auto()
    NOT_APPLIED = auto()  # a trial set it, and its recorded configuration lacks it
    CHANGED_OUTPUT = auto()


class Lock(NamedTuple):
    """The reason that code tests, and a `detail` clause for display."""

    reason: LockReason
    detail: str


def build_permission_lock(permission: Permission) -> Lock:
    """Return the lock of a parameter that lacks `permission`."""
    detail = f"needs --allow {permission}, which {PERMISSIONS[permission]}"
    return Lock(LockReason.NEEDS_PERMISSION, detail)


def group_keys_by_lock(
    locks: Mapping[str, Lock], parameters: ParameterTable
) -> dict[str, list[str]]:
    """Return the configuration keys of the locked parameters, by the detail of their lock."""
    keys_by_detail: dict[str, list[str]] = defaultdict(list)
    for name, lock in locks.items():
        key = parameters[name].key
        if key not in keys_by_detail[lock.detail]:
            keys_by_detail[lock.detail].append(key)
    return dict(keys_by_detail)
