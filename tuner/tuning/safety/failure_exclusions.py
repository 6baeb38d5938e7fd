"""The settings that past failures rule out, so that nothing as risky runs again."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from simulator.hadoop.failures import Failure, FailureCause, Role
from simulator.hadoop.parameter import ParameterKind, ParameterTable, Settings
from simulator.modelling.batch import Array, Batch, get_batch_size

MEMORY_CAUSES = (
    FailureCause.HEAP,
    FailureCause.PHYSICAL_MEMORY,
    FailureCause.VIRTUAL_MEMORY,
    FailureCause.KILLED,
)
# A history does not record why an ApplicationMaster restarted, and memory is a common cause.
_UNEXPLAINED_AM_FAILURE = Failure(Role.AM, FailureCause.UNKNOWN)


class _Exclusion(NamedTuple):
    failure: Failure
    suspect_changes: Settings
    unproven_names: set[str]  # of the suspect changes that no successful run had


class FailureExclusions:
    """Remembers failures, and checks batches of settings against them."""

    def __init__(
        self,
        parameters: ParameterTable,
        baseline_settings: Settings,
        get_suspect_parameters: Callable[[Failure], Collection[str]],
    ) -> None:
        self._parameters = parameters
        self._baseline = baseline_settings
        self._get_suspect_parameters = get_suspect_parameters
        self._exclusions: list[_Exclusion] = []

    def add(self, changes: Settings, failure: Failure, proven: Sequence[Settings] = ()) -> None:
        """Record `failure` under `changes`. `proven` are the changes of runs with no failure."""
        suspects = self._get_suspect_parameters(failure)
        suspect_changes = {name: value for name, value in changes.items() if name in suspects}
        unproven_names = {
            name
            for name, value in suspect_changes.items()
            if all(proven_changes.get(name) != value for proven_changes in proven)
        }
        self._exclusions.append(_Exclusion(failure, suspect_changes, unproven_names))

    def check_allowed(self, settings: Batch) -> Array:
        """Return a mask of the rows of `settings`, which names every parameter, that may run."""
        allowed = np.ones(get_batch_size(settings), dtype=bool)
        for failure, suspect_changes, unproven_names in self._exclusions:
            if suspect_changes:
                allowed &= ~self._check_repeated(settings, suspect_changes)
            if failure.cause in MEMORY_CAUSES or failure == _UNEXPLAINED_AM_FAILURE:
                size_names = self._get_size_names(failure)
                allowed &= self._check_memory_floor(settings, size_names, failure, suspect_changes)
                unproven_names = unproven_names - set(size_names)  # a larger size is the fix
            for name in unproven_names:
                allowed &= ~self._check_at_least_as_far(name, settings[name], suspect_changes[name])
        return allowed

    def _get_size_names(self, failure: Failure) -> list[str]:
        return [
            name
            for name, parameter in self._parameters.items()
            if parameter.role == failure.role and parameter.is_memory_size
        ]

    def _check_repeated(self, settings: Batch, changes: Settings) -> Array:
        matches = [
            settings[name] == self._parameters[name].encode(value)
            for name, value in changes.items()
        ]
        return np.asarray(np.all(matches, axis=0))

    def _check_memory_floor(
        self, settings: Batch, size_names: Sequence[str], failure: Failure, failed: Settings
    ) -> Array:
        """Return a mask of the rows with the baseline's sizes, or more memory than `failed` had."""
        is_baseline = np.ones(get_batch_size(settings), dtype=bool)
        is_larger = is_baseline.copy()
        for name in size_names:
            is_baseline &= settings[name] == self._baseline[name]
            failed_mb = failed.get(name, self._baseline[name])
            is_container = self._parameters[name].kind == ParameterKind.CONTAINER_MEMORY
            if is_container or failure.cause == FailureCause.HEAP:
                is_larger &= settings[name] > failed_mb
        return np.asarray(is_baseline | is_larger)

    def _check_at_least_as_far(self, name: str, values: Array, failed_value: object) -> Array:
        """Return a mask of the `values` at `failed_value` or beyond it, seen from the baseline."""
        parameter = self._parameters[name]
        failed = parameter.encode(failed_value)
        baseline = parameter.encode(self._baseline[name])
        if failed == baseline:
            return np.zeros(len(values), dtype=bool)
        if parameter.choices:
            return np.asarray(values == failed)
        return np.asarray((values - failed) * (failed - baseline) >= 0)
