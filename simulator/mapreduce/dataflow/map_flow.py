"""The records and bytes that pass through one map: spills, combiner and merges."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from simulator.mapreduce.dataflow.merging import compute_rewritten_size
from simulator.modelling.batch import Array, Batch
from simulator.units import MB

METADATA_BYTES = 16  # for each record in the sort buffer
PARTITION_BYTES = 6  # an end marker and a checksum


class MapFlow(NamedTuple):
    """In records, for each map."""

    per_spill: Array
    spills: Array
    last_spill: Array  # before the combiner
    first_written: Array  # by the spills
    rewritten: Array  # by the merge passes before the last
    combined_again: Array  # whether the last pass runs the combiner
    final: Array  # the map's output

    @property
    def merged(self) -> Array:
        """The records that are read back from disk."""
        return np.where(self.spills > 1, self.first_written + self.rewritten, 0)

    @property
    def spilled(self) -> Array:
        """What SPILLED_RECORDS counts."""
        return np.asarray(self.first_written + self.rewritten + (self.spills > 1) * self.final)


def count_records_per_spill(sort_mb: Any, spill_percent: Any, record_bytes: float) -> Array:
    """Return the records in a full spill. The first two arguments are numbers or arrays."""
    buffer_bytes = np.asarray(sort_mb, dtype=float) * MB
    # MapOutputBuffer multiplies in 32-bit floats.
    soft_limit = np.floor(
        (buffer_bytes.astype(np.float32) * np.float32(spill_percent)).astype(float)
    )
    # Below a half, what arrives during one spill makes the next one larger.
    soft_limit = np.maximum(soft_limit, buffer_bytes / 2)
    entry_bytes = record_bytes + METADATA_BYTES
    at_soft_limit = np.ceil((soft_limit - METADATA_BYTES) / entry_bytes)
    at_capacity = np.floor((buffer_bytes - 2 * METADATA_BYTES) / entry_bytes)
    return np.asarray(np.maximum(np.minimum(at_soft_limit, at_capacity), 1))


def get_stored_bytes(record_bytes: float) -> float:
    """Return a record's size on disk, with the variable-length sizes of its key and value.

    The key is taken to be the shorter part.
    """
    return record_bytes + 2 + (record_bytes > 140) + (record_bytes > 280)


def compute_map_flow(
    records: Array, record_bytes: float, settings: Batch, count_combined: Callable[[Array], Array]
) -> MapFlow:
    """Return the flow of maps that emit `records`. `count_combined` models the combiner."""
    per_spill = count_records_per_spill(
        settings["sort_mb"], settings["spill_percent"], record_bytes
    )
    spills = np.maximum(np.ceil(records / per_spill - 1e-9), 1)
    last_spill = records - (spills - 1) * per_spill
    full_spill_output = count_combined(per_spill)
    last_spill_output = count_combined(last_spill)
    written = (spills - 1) * full_spill_output + last_spill_output
    combined_again = (spills > 1) & (spills >= settings["combine_spills"])
    return MapFlow(
        per_spill=per_spill,
        spills=spills,
        last_spill=last_spill,
        first_written=written,
        rewritten=compute_rewritten_size(
            spills, full_spill_output, last_spill_output, settings["sort_factor"]
        ),
        combined_again=combined_again,
        final=np.where(combined_again, np.minimum(count_combined(records), written), written),
    )
