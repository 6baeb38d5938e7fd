"""Hashes the records of an output file in batches, so that memory use is constant."""

import bz2
import gzip
import io
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO

import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

Hashes = Iterable[int]

_TERASORT_RECORD_BYTES = 100
_TERASORT_MARKS = {10: b"\x00\x11", 44: b"\x88\x99\xaa\xbb", 96: b"\xcc\xdd\xee\xff"}
_BATCH_BYTES = _TERASORT_RECORD_BYTES * 10_000
_SYNC_ESCAPE = (
    -1
)  # instead of a record length: a sync marker follows, which is random for each file
_SYNC_BYTES = 16
_UNSUPPORTED_SUFFIXES = (".snappy", ".lz4", ".zst", ".lzo", ".lzo_deflate")
_CODECS: dict[str, Callable[[bytes], bytes]] = {
    "DefaultCodec": zlib.decompress,
    "DeflateCodec": zlib.decompress,
    "GzipCodec": gzip.decompress,
}


class UnsupportedFormatError(Exception):
    """Only Hadoop's classes can decode the file. Raised before the first record."""


def hash_records(name: str, file: io.BufferedReader) -> Iterator[Hashes]:
    """Return batches of record hashes, for the format that `name` and the first bytes show."""
    head = file.peek(_TERASORT_RECORD_BYTES)
    if head.startswith(b"SEQ\x06"):
        return _hash_sequence_file(file)
    if head.startswith(b"\x1f\x8b\x08") and name.endswith(".gz"):
        return hash_lines(gzip.GzipFile(fileobj=file))
    if name.endswith(".bz2"):
        return hash_lines(bz2.BZ2File(file))
    if name.endswith(".deflate"):
        return _hash_line_batches(_inflate(file))
    if head.startswith(b"Obj\x01") or name.endswith(_UNSUPPORTED_SUFFIXES):
        raise UnsupportedFormatError
    if all(head.startswith(mark, offset) for offset, mark in _TERASORT_MARKS.items()):
        return _hash_terasort_records(file)
    return hash_lines(file)


def hash_lines(file: io.BufferedIOBase | IO[bytes]) -> Iterator[Hashes]:
    return _hash_line_batches(iter(lambda: file.read(_BATCH_BYTES), b""))


def _inflate(file: IO[bytes]) -> Iterator[bytes]:
    stream = zlib.decompressobj()
    while not stream.eof:
        compressed_bytes = stream.unconsumed_tail or file.read(_BATCH_BYTES)
        if batch := stream.decompress(compressed_bytes, _BATCH_BYTES):
            yield batch
        elif not compressed_bytes:
            raise EOFError("it is truncated")


def _hash_line_batches(batches: Iterable[bytes]) -> Iterator[Hashes]:
    partial_line = xxh3_64()  # incremental, since binary data may have no line end at all
    has_partial_line = False
    for batch in batches:
        *lines, rest = batch.split(b"\n")
        if lines:
            partial_line.update(lines[0])
            yield [partial_line.intdigest(), *map(xxh3_64_intdigest, lines[1:])]
            partial_line.reset()
        partial_line.update(rest)
        has_partial_line = bool(rest)
    if has_partial_line:
        yield [partial_line.intdigest()]


def _hash_terasort_records(file: IO[bytes]) -> Iterator[Hashes]:
    while batch := file.read(_BATCH_BYTES):
        record_count, extra_bytes = divmod(len(batch), _TERASORT_RECORD_BYTES)
        records = np.frombuffer(batch, f"V{_TERASORT_RECORD_BYTES}", record_count).tolist()
        yield map(xxh3_64_intdigest, [*records, batch[-extra_bytes:]] if extra_bytes else records)


def _hash_sequence_file(file: IO[bytes]) -> Iterator[Hashes]:
    """Hash the serialized keys and values: `hadoop fs -text` would need the job's classes."""
    file.read(4)  # magic number and version
    _read_sized_bytes(file)  # key class
    _read_sized_bytes(file)  # value class
    compressed, is_block_compressed = struct.unpack("??", file.read(2))
    decompress: Callable[[bytes], bytes] = bytes
    if compressed:
        codec = _read_sized_bytes(file).decode().rpartition(".")[2]
        if codec not in _CODECS:
            raise UnsupportedFormatError
        decompress = _CODECS[codec]
    for _ in range(2 * _parse_int(file.read(4))):  # metadata
        _read_sized_bytes(file)
    file.read(_SYNC_BYTES)
    while length := file.read(4):
        if _parse_int(length) != _SYNC_ESCAPE:
            key_length = _parse_int(file.read(4))
            key = file.read(key_length)
            value = file.read(_parse_int(length) - key_length)
            yield [_hash_pair(key, decompress(value))]
            continue
        file.read(_SYNC_BYTES)
        if is_block_compressed:
            count = _read_varint(file)
            key_sizes, keys, value_sizes, values = (
                io.BytesIO(decompress(_read_sized_bytes(file))) for _ in range(4)
            )
            yield [
                _hash_pair(
                    keys.read(_read_varint(key_sizes)), values.read(_read_varint(value_sizes))
                )
                for _ in range(count)
            ]


def _hash_pair(key: bytes, value: bytes) -> int:
    return xxh3_64_intdigest(value, xxh3_64_intdigest(key))


def _parse_int(raw: bytes) -> int:
    return int.from_bytes(raw, signed=True)


def _read_varint(file: IO[bytes]) -> int:
    """Read a non-negative number in the encoding of Hadoop's `WritableUtils.writeVLong`."""
    first = int(struct.unpack("b", file.read(1))[0])
    return first if first >= 0 else int.from_bytes(file.read(-112 - first))


def _read_sized_bytes(file: IO[bytes]) -> bytes:
    return file.read(_read_varint(file))
