"""Streams a trace file of any length, in batches that are sorted by time."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from connectors.traces.capture import CAPTURE_MAGIC_NUMBERS, CaptureReader
from connectors.traces.csv_trace import read_csv_batches
from simulator.errors import ConfigurationError

PacketBatch = tuple[NDArray[Any], NDArray[Any]]  # the packets' times in seconds, and rule ids

REORDER_WINDOW = 500_000  # packets
_PREFIX_SIZE = 1 << 16
_UNSUPPORTED_FORMATS = [  # magic numbers, description, hint
    ((b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"), "compressed", "Decompress it first"),
    ((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), "a workbook or an archive", "Save it as CSV"),
    ((b"\xff\xfe", b"\xfe\xff"), "UTF-16 text", "Save it as CSV in UTF-8"),
]


class Trace:
    """An iterable of packet batches. Rule ids count from 0, in order of first occurrence.

    A captured packet's rule is its two IP addresses, and with `match_ports` also its protocol and
    its ports.
    """

    def __init__(self, path: Path, match_ports: bool = False) -> None:
        self._path = path
        self._capture_reader = CaptureReader(path, match_ports)
        self._rule_ids: dict[bytes, int] = {}  # by rule key
        with self._add_path_to_errors():
            self._prefix = _read_prefix(path)

    @property
    def skipped_count(self) -> int:
        """The captured packets read so far that are not IP, or are too short to have a rule."""
        return self._capture_reader.skipped_count

    @property
    def is_truncated(self) -> bool:
        """Whether the capture has ended within a packet."""
        return self._capture_reader.is_truncated

    def __iter__(self) -> Iterator[PacketBatch]:
        with self._add_path_to_errors():
            yield from _sort_by_time(self._read_batches())

    def _read_batches(self) -> Iterator[PacketBatch]:
        batches: Iterable[tuple[NDArray[Any], pa.Array]] = self._capture_reader
        if self._prefix[:4] not in CAPTURE_MAGIC_NUMBERS:
            batches = read_csv_batches(self._path, self._prefix)
        for times_s, rule_keys in batches:
            yield times_s, self._assign_rule_ids(rule_keys)
        if not self._rule_ids:
            cause = "no packets to replay"
            if self.skipped_count:
                cause += f": all {self.skipped_count:,} are not IP, or were captured too short"
            raise ConfigurationError(cause)

    @contextmanager
    def _add_path_to_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ConfigurationError(f"cannot read {self._path}: {error.strerror}") from error
        except ConfigurationError as error:
            raise ConfigurationError(f"{self._path}: {error.cause}", error.hint) from error
        except ValueError as error:
            raise ConfigurationError(f"{self._path}: {error}") from error

    def _assign_rule_ids(self, rule_keys: pa.Array) -> NDArray[Any]:
        encoded = rule_keys.dictionary_encode()
        rule_ids = self._rule_ids
        unique_ids = [
            rule_ids.setdefault(key, len(rule_ids)) for key in encoded.dictionary.to_pylist()
        ]
        indices: NDArray[np.int_] = np.from_dlpack(encoded.indices).astype(int)
        return np.array(unique_ids, np.int_).take(indices)


def _read_prefix(path: Path) -> bytes:
    if path.is_fifo():
        raise ConfigurationError("the file is a pipe", "Save the trace to a regular file first")
    with path.open("rb") as file:
        prefix = file.read(_PREFIX_SIZE)
    for magic_numbers, description, hint in _UNSUPPORTED_FORMATS:
        if prefix.startswith(magic_numbers):
            raise ConfigurationError(f"the file is {description}", hint)
    return prefix


def _sort_by_time(batches: Iterable[PacketBatch]) -> Iterator[PacketBatch]:
    """Yield the packets in a stable order of time, buffering at least REORDER_WINDOW of them."""
    buffered_batches: list[PacketBatch] = []
    buffered_count = 0
    last_yielded_s = -np.inf
    for times_s, rule_ids in batches:
        earliest_s = times_s.min(initial=np.inf)
        if earliest_s < last_yielded_s:
            raise ConfigurationError(
                f"not sorted by time: the packet at {earliest_s} s is more than "
                f"{REORDER_WINDOW:,} packets late",
                "Sort the trace first; reordercap sorts a capture",
            )
        buffered_batches.append((times_s, rule_ids))
        buffered_count += len(times_s)
        if buffered_count > 2 * REORDER_WINDOW:
            sorted_times_s, sorted_rule_ids = _merge_batches(buffered_batches)
            split = buffered_count - REORDER_WINDOW
            buffered_batches = [(sorted_times_s[split:], sorted_rule_ids[split:])]
            buffered_count = REORDER_WINDOW
            last_yielded_s = sorted_times_s[split - 1]
            yield sorted_times_s[:split], sorted_rule_ids[:split]
    yield _merge_batches(buffered_batches)


def _merge_batches(batches: list[PacketBatch]) -> PacketBatch:
    times_s, rule_ids = map(np.concatenate, zip(*batches, strict=True))
    order = np.argsort(times_s, kind="stable")
    return times_s[order], rule_ids[order]
