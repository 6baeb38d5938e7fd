"""How a job's input is cut into splits, and how its files are inferred from the splits that ran."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from simulator.hadoop.parameter import Settings
from simulator.modelling.batch import Array
from simulator.units import MB

SPLIT_PARAMETERS = ("split_min", "split_max", "maps_hint", "combine_files")
_SPLIT_SLOP = 1.1  # as in FileInputFormat: a remainder of up to a tenth joins the last split
_READ_AHEAD_BYTES = 2**18  # a reader runs past its split's end, by a line and a buffer
_MAX_GROWING_FILE_COUNT = 8  # an input of more files grows by files, not by file size

# FileInputFormat of the new or the old API, CombineFileInputFormat, or one split for each file.
SplitStrategy = Literal["new", "old", "combined", "fixed"]


class FileGroup(NamedTuple):
    """Files of one size."""

    size: int
    file_count: int
    density: float = 1.0  # map output records for each byte; only their ratios matter


class SplitRead(NamedTuple):
    """What one map's counters say of its split."""

    size: int
    path_length: int  # SPLIT_RAW_BYTES: the size of the split's description, which holds its path
    records: int = 0  # of map output


def group_files(files: Iterable[tuple[int, float]]) -> tuple[FileGroup, ...]:
    """Return (size, density) pairs grouped by size, the largest first."""
    densities_by_size = defaultdict(list)
    for size, density in files:
        densities_by_size[size].append(density)
    return tuple(
        FileGroup(size, len(densities), fmean(densities))
        for size, densities in sorted(densities_by_size.items(), reverse=True)
    )


@dataclass(frozen=True)
class Input:
    """A job's input files. A `fixed` input, such as gzip files or key ranges, is one map a file.

    A `combined` input hides its files, so `files` holds the splits seen under `combined_max`.
    """

    files: tuple[FileGroup, ...]
    block_bytes: int
    split_strategy: SplitStrategy
    combined_max: int = 0

    @cached_property
    def total_bytes(self) -> int:
        return sum(group.size * group.file_count for group in self.files)

    @cached_property
    def file_count(self) -> int:
        return sum(group.file_count for group in self.files)

    def compute_split_size(self, settings: Settings) -> int:
        if self.split_strategy == "old":
            goal_size = self.total_bytes // max(int(settings["maps_hint"]), 1)
        else:
            goal_size = settings["split_max"]
        return int(max(1, settings["split_min"], min(goal_size, self.block_bytes)))

    def compute_splits(self, settings: Settings) -> Array:
        """Return three rows: split sizes in descending order, their counts and their densities."""
        sizes, counts, densities = np.array(self.files, dtype=float).T
        max_size = settings["split_max"]
        if self.split_strategy == "new" and settings["combine_files"]:
            sizes, counts = self._combine_files(max_size)
            densities = np.ones(len(sizes))
        elif self.split_strategy == "combined" and float(max_size) != float(self.combined_max):
            split_count = self._count_combined_splits(self.total_bytes, max_size)
            return np.array([[self.total_bytes / split_count], [split_count], [1.0]])
        elif self.split_strategy in ("new", "old"):
            split_size = self.compute_split_size(settings)
            full_splits = np.maximum(np.ceil(sizes / split_size - _SPLIT_SLOP), 0)
            sizes = np.append(sizes - full_splits * split_size, np.full(len(sizes), split_size))
            counts = np.append(counts, full_splits * counts)
            densities = np.tile(densities, 2)
        table = np.array([sizes, counts, densities])[:, counts > 0]
        return np.asarray(table[:, np.argsort(-table[0], kind="stable")])

    def _combine_files(self, max_size: float) -> tuple[Array, Array]:
        """Return split sizes and counts. The true ones also depend on where the blocks lie."""
        sizes, counts, _ = np.array(self.files, dtype=float).T
        chunk_count = np.maximum(np.ceil(sizes / min(max_size, self.block_bytes)), 1) @ counts
        chunk_size = max(self.total_bytes / chunk_count, 1)
        chunks_per_split = min(np.ceil(max_size / chunk_size), chunk_count)
        full_count, remaining_chunks = divmod(chunk_count, chunks_per_split)
        full_size = chunk_size * (chunk_count - remaining_chunks) / full_count
        return (
            np.array([full_size, remaining_chunks * chunk_size]),
            np.array([full_count, remaining_chunks > 0]),
        )

    def _count_combined_splits(self, total_bytes: float, max_size: float) -> int:
        """Return the split count of a combined input with another size or `max_size`.

        Splits exceed their maximum by the same ratio at any size, and the number of partly filled
        splits does not grow.
        """
        exact_count = self.total_bytes / self.combined_max
        if self.file_count < exact_count:
            return max(round(total_bytes / max_size * self.file_count / exact_count), 1)
        partial_count = min(
            self.file_count - math.ceil(exact_count),
            math.ceil(total_bytes / self.total_bytes * self.file_count) - 1,
        )
        return math.ceil(total_bytes / max_size) + partial_count

    def scale_size(self, factor: float) -> Input:
        """Return `factor` times the input: more files if it has many, else larger files."""
        total_bytes = self.total_bytes * factor
        if self.split_strategy == "combined":
            split_count = self._count_combined_splits(total_bytes, self.combined_max)
            split_size = max(round(total_bytes / split_count), 1)
            return replace(self, files=(FileGroup(split_size, split_count),))
        groups = list(self.files)
        if self.file_count > _MAX_GROWING_FILE_COUNT and self.file_count * factor >= 1:
            cumulative_counts = np.cumsum([0, *(group.file_count for group in groups)])
            counts = np.diff(np.round(cumulative_counts * factor))
            groups = [
                group._replace(file_count=int(count))
                for group, count in zip(groups, counts, strict=True)
                if count
            ]
        size_factor = total_bytes / max(sum(group.size * group.file_count for group in groups), 1)
        files = tuple(group._replace(size=round(group.size * size_factor)) for group in groups)
        return replace(self, files=files)


def infer_input(
    reads: Sequence[SplitRead],
    file_count: int | None,
    block_bytes: int,
    strategy: SplitStrategy,
    settings: Settings,
) -> Input:
    """Return files that `strategy` cuts into `reads`, or a `fixed` input if there are none."""
    splits = group_files((read.size, _compute_density([read])) for read in reads)
    fixed_input = Input(splits, block_bytes, "fixed")
    if strategy == "fixed" or not fixed_input.total_bytes:
        return fixed_input
    if strategy == "combined":
        return replace(fixed_input, split_strategy=strategy, combined_max=settings["split_max"])
    # Files keep the block size that they were written with, which may not be the job's.
    round_sizes = Counter(
        read.size // MB * MB for read in reads if read.size % MB <= _READ_AHEAD_BYTES
    )
    repeated_sizes = [size for size, count in round_sizes.most_common(1) if size and count > 1]
    for candidate_block_bytes in (block_bytes, *repeated_sizes):
        candidate = Input(splits, candidate_block_bytes, strategy)
        files = _join_splits(reads, candidate.compute_split_size(settings), file_count)
        candidate = replace(candidate, files=group_files(files))
        split_count = candidate.compute_splits(settings)[1].sum()
        if file_count in (None, candidate.file_count) and split_count == len(reads):
            return candidate
    return fixed_input


def _compute_density(reads: Sequence[SplitRead]) -> float:
    return (sum(read.records for read in reads) + 1e-9) / (sum(read.size for read in reads) + 1)


def _join_splits(
    reads: Sequence[SplitRead], split_size: int, file_count: int | None
) -> Iterator[tuple[int, float]]:
    """Yield each file's size and density.

    A file is one partial split, plus an even share of the full splits with its path's length.
    """
    partial_splits: dict[int, list[SplitRead]] = defaultdict(list)
    full_splits: dict[int, list[SplitRead]] = defaultdict(list)
    for read in reads:
        if abs(read.size - split_size) <= min(_READ_AHEAD_BYTES, split_size // 20):
            full_splits[read.path_length].append(read)
        else:
            partial_splits[read.path_length].append(read)
    # A file that ends on a split boundary has an empty partial split.
    for length in list(full_splits):
        partial_splits[length] = partial_splits[length] or [SplitRead(0, length)]
    for _ in range((file_count or 0) - sum(map(len, partial_splits.values()))):
        length = max(
            partial_splits, key=lambda key: len(full_splits[key]) / len(partial_splits[key])
        )
        partial_splits[length].append(SplitRead(0, length))
    for length, partials in partial_splits.items():
        unassigned = iter(full_splits[length])
        count_per_file, extra_count = divmod(len(full_splits[length]), len(partials))
        for index, partial in enumerate(sorted(partials)):
            assigned = list(islice(unassigned, count_per_file + (index < extra_count)))
            yield partial.size + split_size * len(assigned), _compute_density([partial, *assigned])
