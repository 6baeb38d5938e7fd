"""Decides which settings a command may get. Every proposal of every engine passes through here."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from simulator.hadoop.cluster import Cluster
from simulator.hadoop.failures import Failure
from simulator.hadoop.parameter import ParameterTable, Settings
from simulator.hadoop.permissions import SINGLE_HOST_PERMISSIONS, Permission
from simulator.modelling.batch import Array, Batch
from tuner.tuning.safety.failure_exclusions import FailureExclusions
from tuner.tuning.safety.locks import Lock, build_permission_lock
from tuner.tuning.search_space import SearchSpace

SHRINK_HEADROOM = 1.25  # over the true peak, in a container smaller than the baseline's

Ranges = Mapping[str, tuple[float, float]]  # the lowest and highest value of each parameter


class Constraints[Flow](Protocol):
    """An engine's rules for one command on one cluster.

    `Flow` is the engine's evaluation of one stage under a batch of settings. The safety checks
    and the runtime model both take it, so it is computed once.
    """

    parameters: ParameterTable
    baseline_settings: Settings
    cluster: Cluster

    def get_candidate_values(self, tried: Sequence[Settings]) -> Mapping[str, Sequence[Settings]]:
        """Return the values worth trying in each dimension, with those of the `tried` changes."""

    def find_locked_parameters(self) -> Mapping[str, Lock]:
        """Return the parameters that no permission unlocks."""

    def get_required_permissions(self, name: str, changes: Settings) -> Sequence[Permission]:
        """Return what the parameter `name` needs in order to change together with `changes`."""

    def get_suspect_parameters(self, failure: Failure) -> Collection[str]:
        """Return the names of the parameters whose change can have caused `failure`."""

    def compute_dataflows(self, changes: Batch) -> Sequence[Flow]:
        """Return the evaluation of each stage under `changes`."""

    def get_requested_settings(self, flows: Sequence[Flow]) -> Batch:
        """Return the batch that `flows` were computed for, with every parameter."""

    def check_safety(self, flows: Sequence[Flow], permissions: Collection[str]) -> Array:
        """Return a mask of the rows that fail no stage, and need only `permissions` in effect."""

    def check_scalability(self, flows: Sequence[Flow]) -> Array:
        """Return a mask of the rows that would not throttle a larger input or cluster."""

    def estimate_failure_risk(self, flows: Sequence[Flow]) -> float:
        """Return the highest risk of any stage and row, from 0 to 1."""


def get_granted_permissions(allow: Collection[str], cluster: Cluster) -> set[str]:
    """Return the permissions in `allow`, and those that `cluster` does not need."""
    is_single_host = cluster.hosts == 1 or (cluster.node_count == 1 and not cluster.inferred)
    return {*allow, *SINGLE_HOST_PERMISSIONS} if is_single_host else set(allow)


class Guard[Flow = Any]:
    """Combines an engine's `constraints` with permissions, ranges and past failures.

    Attributes:
        permissions: Those of `allow`, and those that the cluster does not need.
        locks: Why each parameter that cannot change is locked, `also_locked` included.
        space: What remains to be searched. It keeps the values of the `tried` changes, although
            they were chosen for another input or cluster.
        exclusions: The failures so far, which callers add.
    """

    def __init__(
        self,
        constraints: Constraints[Flow],
        allow: Collection[str] = (),
        also_locked: Mapping[str, Lock] | None = None,
        ranges: Ranges | None = None,
        tried: Sequence[Settings] = (),
    ) -> None:
        self.constraints = constraints
        self.cluster = constraints.cluster
        self.permissions = get_granted_permissions(allow, self.cluster)
        self._ranges = ranges or {}
        self._fixed_locks = {**constraints.find_locked_parameters(), **(also_locked or {})}
        self.locks = self._find_permission_locks() | self._fixed_locks
        self.space = SearchSpace(
            constraints.get_candidate_values(tried),
            constraints.baseline_settings,
            self._is_allowed,
            constraints.parameters,
        )
        self.exclusions = FailureExclusions(
            constraints.parameters,
            constraints.baseline_settings,
            constraints.get_suspect_parameters,
        )

    def compute_dataflows(self, changes: Batch) -> Sequence[Flow]:
        """Return the engine's evaluation of each stage under `changes`."""
        return self.constraints.compute_dataflows(changes)

    def check_safety(self, flows: Sequence[Flow]) -> Array:
        """Return a mask of the rows that neither repeat a failure nor risk a new one."""
        is_safe = self.exclusions.check_allowed(self.constraints.get_requested_settings(flows))
        is_safe &= self.constraints.check_safety(flows, self.permissions)
        return is_safe

    def check_proposals(self, flows: Sequence[Flow]) -> Array:
        """Return a mask of the rows that a search may propose: safe, and no throttle."""
        is_proposable = self.check_safety(flows)
        is_proposable &= self.constraints.check_scalability(flows)
        return is_proposable

    def estimate_failure_risk(self, changes: Batch) -> float:
        """Return the highest risk of any stage under `changes`, from 0 to 1."""
        return self.constraints.estimate_failure_risk(self.compute_dataflows(changes))

    def _find_missing_permissions(self, name: str, changes: Settings) -> list[Permission]:
        required = self.constraints.get_required_permissions(name, changes)
        return [permission for permission in required if permission not in self.permissions]

    def _find_permission_locks(self) -> dict[str, Lock]:
        locks = {}
        for name in self.constraints.parameters:
            if missing := self._find_missing_permissions(name, {}):
                locks[name] = build_permission_lock(missing[0])
        return locks

    def _is_allowed(self, changes: Settings) -> bool:
        for name, value in changes.items():
            if name in self._fixed_locks or self._find_missing_permissions(name, changes):
                return False
            if name in self._ranges:
                low, high = self._ranges[name]
                if not low <= value <= high:
                    return False
        return True
