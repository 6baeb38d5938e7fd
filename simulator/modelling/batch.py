"""Batches of settings: one array for each parameter, with one element for each row."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Batch = Mapping[str, Array]


def get_batch_size(batch: Batch) -> int:
    """Return the number of rows in `batch`. An empty batch is one row with no change."""
    return len(next(iter(batch.values()))) if batch else 1
