"""A digest of a command's output that does not depend on the order of its records."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

from xxhash import xxh3_128_hexdigest


class RecordSum(NamedTuple):
    """A multiset of records. Unlike XOR, a sum of hashes detects a duplicated record."""

    record_count: int
    hash_sum: int

    @classmethod
    def from_hashes(cls, batches: Iterable[Iterable[int]]) -> Self:
        record_count = 0
        hash_sum = 0
        for hashes in map(list, batches):
            record_count += len(hashes)
            hash_sum += sum(hashes)
        return cls(record_count, hash_sum)


@dataclass(frozen=True)
class OutputDigest:
    files: int
    records: int
    records_hash: str
    files_hash: str

    @classmethod
    def from_files(cls, files: Mapping[str, RecordSum]) -> Self:
        """Build the digest of `files`, whose keys are paths within the output directory."""
        # A partition's directory name holds columns of its records, such as `day=2024-01-01`.
        directory_sums: Counter[str] = Counter()
        for name, record_sum in files.items():
            directory_sums[posixpath.dirname(name)] += record_sum.hash_sum
        return cls(
            files=len(files),
            records=sum(record_sum.record_count for record_sum in files.values()),
            records_hash=_hash_sums(
                {name: total for name, total in directory_sums.items() if total}
            ),
            files_hash=_hash_sums(
                {name: record_sum.hash_sum for name, record_sum in files.items()}
            ),
        )

    def has_same_records(self, other: Self) -> bool:
        return (self.records, self.records_hash) == (other.records, other.records_hash)

    def has_same_files(self, other: Self) -> bool:
        return self == other

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**stored)


def _hash_sums(sums: Mapping[str, int]) -> str:
    return xxh3_128_hexdigest(repr(sorted(sums.items())).encode())
