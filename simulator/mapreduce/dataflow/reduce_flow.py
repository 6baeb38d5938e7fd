"""The bytes that pass through one reducer: fetches, merges, and what stays in memory."""

from typing import NamedTuple

import numpy as np

from simulator.mapreduce.dataflow.merging import compute_rewritten_size
from simulator.modelling.batch import Array, Batch

_MAX_SEGMENT_BYTES = 2**31 - 1  # a segment in memory is one Java array


class ReduceFlow(NamedTuple):
    """In uncompressed bytes, for each reducer."""

    total: Array
    direct: Array  # fetched straight to disk
    merged_early: Array  # from memory to disk, while fetching
    evicted: Array  # from memory to disk, after the last fetch
    kept: Array  # in memory while reduce() runs
    rewritten: Array  # from disk to disk
    reduced: Array  # what reduce() gets

    @property
    def read_back(self) -> Array:
        return np.asarray(self.reduced - self.kept + self.rewritten)


def compute_reduce_flow(
    segment_bytes: Array,
    segment_counts: Array,
    heap_bytes: Array,
    settings: Batch,
    max_combined_bytes: Array,
) -> ReduceFlow:
    """Return the flow of reducers that fetch map output segments, as in MergeManagerImpl.

    `segment_bytes` and `segment_counts` have one row for each class of maps. An old-API combiner
    leaves at most `max_combined_bytes` of each merge from memory.
    """
    buffer_bytes = heap_bytes * settings["shuffle_buffer"]
    max_in_memory_bytes = np.minimum(buffer_bytes * settings["shuffle_segment"], _MAX_SEGMENT_BYTES)
    goes_to_disk = segment_bytes > max_in_memory_bytes
    class_bytes = segment_bytes * segment_counts
    total = class_bytes.sum(axis=0)
    direct = (class_bytes * goes_to_disk).sum(axis=0)
    direct_count = (segment_counts * goes_to_disk).sum(axis=0)

    in_memory_count = segment_counts.sum(axis=0) - direct_count
    mean_bytes = np.maximum((total - direct) / np.maximum(in_memory_count, 1), 1e-9)
    count_per_merge = np.maximum(np.ceil(buffer_bytes * settings["shuffle_merge"] / mean_bytes), 1)
    merge_count = np.floor(in_memory_count / count_per_merge)
    merged_early = merge_count * np.minimum(count_per_merge * mean_bytes, max_combined_bytes)
    remaining_count = in_memory_count - merge_count * count_per_merge
    max_kept_count = np.floor(buffer_bytes * settings["reduce_buffer"] / mean_bytes)
    kept = np.minimum(max_kept_count, remaining_count) * mean_bytes
    evicted = remaining_count * mean_bytes - kept

    sort_factor = settings["sort_factor"]
    file_count = direct_count + merge_count
    file_bytes = (direct + merged_early) / np.maximum(file_count, 1)
    # With few files the evicted bytes make one more. With many they join the first disk pass.
    adds_file = (file_count < sort_factor) & (evicted > 0)
    rewritten = compute_rewritten_size(
        file_count + adds_file, file_bytes, np.where(adds_file, evicted, file_bytes), sort_factor
    )
    reduced = direct + merged_early + remaining_count * mean_bytes
    return ReduceFlow(total, direct, merged_early, evicted, kept, rewritten, reduced)
