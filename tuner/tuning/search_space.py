"""The settings that one search may choose from.

A dimension is a list of values, each a set of changes that are made together. A candidate holds
one value index for each dimension, and an action sets one dimension to one value index.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from simulator.hadoop.parameter import ParameterTable, Settings
from simulator.modelling.batch import Array


class SearchSpace:
    """The `candidate_values` that `is_allowed` accepts. Value index 0 is always the baseline."""

    def __init__(
        self,
        candidate_values: Mapping[str, Sequence[Settings]],
        baseline_settings: Settings,
        is_allowed: Callable[[Settings], bool],
        parameters: ParameterTable,
    ) -> None:
        self.dimensions: dict[str, list[Settings]] = {}
        for dimension, values in candidate_values.items():
            allowed_values = _select_values(values, baseline_settings, is_allowed)
            if len(allowed_values) > 1:
                self.dimensions[dimension] = allowed_values
        self.sizes = np.array([len(values) for values in self.dimensions.values()], dtype=int)
        self.action_dimension = np.repeat(np.arange(len(self.sizes)), self.sizes)
        self.action_value_index = np.array(
            [value_index for size in self.sizes for value_index in range(size)], dtype=int
        )
        # For each parameter: its dimension's index, and its encoded value at each value index.
        self._columns: dict[str, tuple[int, Array]] = {}
        for dimension_index, values in enumerate(self.dimensions.values()):
            for name in _list_parameter_names(values):
                encode = parameters[name].encode
                column = [encode(value.get(name, baseline_settings[name])) for value in values]
                self._columns[name] = dimension_index, np.array(column)

    @property
    def origin(self) -> Array:
        """The candidate that changes nothing."""
        return np.zeros(len(self.sizes), dtype=int)

    def build_batch(self, candidates: Array) -> dict[str, Array]:
        """Return the encoded values of the rows of `candidates`, for each searched parameter."""
        return {
            name: column[candidates[:, dimension_index]]
            for name, (dimension_index, column) in self._columns.items()
        }

    def get_changes(self, candidate: Array) -> dict[str, Any]:
        """Return the settings in which `candidate` differs from the baseline."""
        changes: dict[str, Any] = {}
        for values, value_index in zip(self.dimensions.values(), candidate, strict=True):
            changes.update(values[value_index])
        return changes

    def find_candidate(self, changes: Settings) -> Array | None:
        """Return the candidate that makes exactly `changes`, or None if this space has none."""
        candidate = self.origin
        for dimension_index, values in enumerate(self.dimensions.values()):
            part = {
                name: changes[name] for name in _list_parameter_names(values) if name in changes
            }
            if part in values:
                candidate[dimension_index] = values.index(part)
        return candidate if self.get_changes(candidate) == changes else None

    def apply_actions(self, candidates: Array, actions: Array) -> Array:
        """Return a copy of `candidates` in which each row has taken its entry of `actions`."""
        results = candidates.copy()
        rows = np.arange(len(candidates))
        results[rows, self.action_dimension[actions]] = self.action_value_index[actions]
        return results

    def get_neighbours(self, candidate: Array) -> Array:
        """Return the result of every action on `candidate`, one row for each action."""
        actions = np.arange(len(self.action_value_index))
        return self.apply_actions(np.tile(candidate, (len(actions), 1)), actions)

    def get_actions_between(self, start: Array, end: Array) -> Array:
        """Return the actions that turn the candidate `start` into the candidate `end`."""
        dimension_indices = np.flatnonzero(start != end)
        first_actions = np.searchsorted(self.action_dimension, dimension_indices)
        return np.asarray(first_actions + end[dimension_indices])

    def sample_candidates(
        self, generator: np.random.Generator, count: int, change_probability: float = 0.5
    ) -> Array:
        """Return `count` random candidates. `change_probability` applies to each dimension."""
        shape = (count, len(self.sizes))
        value_indices = generator.integers(1, self.sizes, shape)
        return np.where(generator.random(shape) < change_probability, value_indices, 0)


def _select_values(
    values: Sequence[Settings], baseline_settings: Settings, is_allowed: Callable[[Settings], bool]
) -> list[Settings]:
    """Return the distinct allowed `values` as changes from the baseline, with no change first."""
    selected: list[Settings] = [{}]
    for settings in values:
        changes = {
            name: value for name, value in settings.items() if value != baseline_settings[name]
        }
        if changes not in selected and is_allowed(changes):
            selected.append(changes)
    return selected


def _list_parameter_names(values: Sequence[Settings]) -> list[str]:
    return list(dict.fromkeys(name for changes in values for name in changes))
