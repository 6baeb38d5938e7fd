"""A job's data flow under a batch of settings. It is computed, and depends on no fitted rate."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from simulator.hadoop.mapreduce.effective_settings import uses_new_api
from simulator.mapreduce.containers import get_reducer_heap_bytes, is_uber, resolve_jvm_settings
from simulator.mapreduce.dataflow.map_flow import (
    PARTITION_BYTES,
    MapFlow,
    compute_map_flow,
    get_stored_bytes,
)
from simulator.mapreduce.dataflow.reduce_flow import ReduceFlow, compute_reduce_flow
from simulator.mapreduce.dataflow.splits import SPLIT_PARAMETERS, Input
from simulator.mapreduce.workload import Workload
from simulator.modelling.batch import Array, Batch, get_batch_size


@dataclass(frozen=True)
class Dataflow:
    """Map arrays have a row for each class of maps: the largest one, large ones, small ones.

    Reduce arrays have two rows: the most loaded reducer, and the others.
    """

    requested_settings: Batch
    settings: Batch  # as the tasks get them
    uber: Array
    map_count: Array
    map_input: Array  # bytes, for one map
    map_share: Array  # of the job's input, for one map
    map_records: Array
    maps: MapFlow
    map_output: Array  # bytes on disk, before compression
    reduce_count: Array
    reduce_share: Array
    reduces: ReduceFlow


def complete_settings(workload: Workload, changes: Batch) -> dict[str, Array]:
    """Return `changes`, with the job's own value for each parameter that it does not name."""
    baseline = np.repeat(workload.encoded_settings[:, None], get_batch_size(changes), axis=1)
    return {
        name: changes.get(name, values)
        for name, values in zip(workload.settings, baseline, strict=True)
    }


def _compute_split_table(job_input: Input, split_values: Iterable[float]) -> Array:
    """Return three rows: split sizes, their counts, and one map's share of the output records."""
    settings = dict(zip(SPLIT_PARAMETERS, split_values, strict=True))
    sizes, counts, densities = job_input.compute_splits(settings)
    records = sizes * densities if job_input.total_bytes else np.ones(len(sizes))
    return np.array([sizes, counts, records / (records @ counts)])


@lru_cache(maxsize=4096)
def _reduce_to_three_classes(job_input: Input, split_values: tuple[float, ...]) -> Array:
    """Return the split table with three columns: the largest map, large maps and small maps."""
    table = _compute_split_table(job_input, split_values)
    other_counts = table[1] - (np.arange(table.shape[1]) == 0)
    large_counts = np.cumsum(other_counts)
    large_sums = np.cumsum(other_counts * table, axis=1)
    small_counts = large_counts[-1] - large_counts
    small_sums = large_sums[:, -1:] - large_sums
    # The cut with the most variance between the classes leaves the least within them.
    large_term = large_sums[0] ** 2 / np.maximum(large_counts, 1)
    small_term = small_sums[0] ** 2 / np.maximum(small_counts, 1)
    cut = np.argmax(np.where(large_counts > 0, large_term + small_term, -1))
    counts = np.array([1, large_counts[cut], small_counts[cut]])
    sums = np.column_stack([table[:, 0], large_sums[:, cut], small_sums[:, cut]])
    classes = sums / np.maximum(counts, 1)
    classes[1] = counts
    return np.asarray(classes)


def _classify_maps(job_input: Input, settings: Batch) -> Array:
    """Return the three-class split table of each row. Axes: table row, class, settings."""
    columns = np.array([settings[name] for name in SPLIT_PARAMETERS])
    hashes = np.log1p(columns).T @ np.sqrt([2, 3, 5, 7])  # one number sorts faster than four
    _, unique_rows, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    tables = [_reduce_to_three_classes(job_input, tuple(columns[:, row])) for row in unique_rows]
    return np.ascontiguousarray(np.array(tables).transpose(1, 2, 0)[:, :, inverse])


def classify_maps_exactly(job_input: Input, settings: Batch) -> Array:
    """Return the split table of a batch of one row, with a class for each split size."""
    split_values = (settings[name].item() for name in SPLIT_PARAMETERS)
    return _compute_split_table(job_input, split_values)[:, :, None]


def compute_dataflow(
    workload: Workload,
    changes: Batch,
    classify_maps: Callable[[Input, Batch], Array] = _classify_maps,
) -> Dataflow:
    requested = complete_settings(workload, changes)
    split_bytes, map_counts, record_shares = classify_maps(workload.input, requested)
    total_map_count = map_counts.sum(axis=0)
    uber = is_uber(workload, requested, total_map_count)
    settings = resolve_jvm_settings(workload, requested, uber)
    # A job with nothing to merge succeeds with a factor of 1, for which no merge plan exists.
    settings = {**settings, "sort_factor": np.maximum(settings["sort_factor"], 2)}
    if input_bytes := workload.input.total_bytes:
        input_shares = split_bytes / input_bytes
    else:
        input_shares = np.ones_like(split_bytes) / total_map_count
    map_records = workload.map_records * record_shares
    maps = compute_map_flow(
        map_records, workload.record_bytes, settings, workload.count_combined_records
    )

    reducer_count = settings["reduces"]
    stored_bytes = get_stored_bytes(workload.record_bytes)
    map_output = maps.final * stored_bytes + PARTITION_BYTES * reducer_count
    even_share = (1 - workload.heaviest_key_share) / np.maximum(reducer_count, 1)
    reduce_shares = np.array([even_share + workload.heaviest_key_share, even_share])
    # Only an old-API combiner runs in the reducer's merges.
    if workload.combiner and workload.groups and not uses_new_api(workload.conf):
        max_combined_bytes = workload.groups * stored_bytes * reduce_shares
    else:
        max_combined_bytes = np.array(np.inf)
    return Dataflow(
        requested_settings=requested,
        settings=settings,
        uber=uber,
        map_count=map_counts,
        map_input=split_bytes,
        map_share=input_shares,
        map_records=map_records,
        maps=maps,
        map_output=map_output,
        reduce_count=np.array([np.minimum(reducer_count, 1), np.maximum(reducer_count - 1, 0)]),
        reduce_share=reduce_shares,
        reduces=compute_reduce_flow(
            segment_bytes=map_output[:, None] * reduce_shares,
            segment_counts=map_counts[:, None],
            heap_bytes=get_reducer_heap_bytes(workload, settings),
            settings=settings,
            max_combined_bytes=max_combined_bytes,
        ),
    )
