"""Hadoop's merge plan, which maps and reducers share."""

import numpy as np

from simulator.modelling.batch import Array


def compute_rewritten_size(
    segment_count: Array, segment_size: Array, smallest_size: Array, sort_factor: Array
) -> Array:
    """Return what the merge passes before the last one write, in the unit of `segment_size`.

    One segment has `smallest_size`, and the others `segment_size`. Merging the smallest first
    builds a Huffman tree: all segments lie on its two deepest levels, and each is rewritten once
    for every level above it but the last.
    """
    depth = np.ceil(np.log(np.maximum(segment_count, 1)) / np.log(sort_factor) - 1e-9)
    surplus_count = segment_count - np.round(sort_factor ** (depth - 1))
    deepest_count = surplus_count + np.ceil(surplus_count / (sort_factor - 1))
    total_size = (segment_count - 1) * segment_size + smallest_size
    written = (depth - 2) * total_size + (deepest_count - 1) * segment_size + smallest_size
    return np.asarray(np.where(depth >= 2, written, 0))
