import bz2
import gzip
import io
import os
import struct
import tracemalloc
import zlib

import pytest

from connectors.launch import OutputDirectory
from connectors.launch.digest import RecordSum
from connectors.launch.output_formats import hash_records
from simulator.errors import ClusterError, JobFailedError, UsageError

PAIRS = [(b"a", b"1"), (b"b", b"2\n"), (b"c", b"3")]


@pytest.fixture
def output_directory(fake_site):
    return OutputDirectory(fake_site, None, "name")


@pytest.fixture
def compute_digest(output_directory, cluster):
    def write_and_digest(files):
        with output_directory.allocate_path() as path:
            for name, content in files.items():
                (cluster.get_local_path(path) / name).parent.mkdir(parents=True, exist_ok=True)
                (cluster.get_local_path(path) / name).write_bytes(content)
            return output_directory.compute_digest(path)

    return write_and_digest


def build_terasort_record(number):
    key = b"\n" + number.to_bytes(9)
    return key + b"\x00\x11" + b"0" * 32 + b"\x88\x99\xaa\xbb" + b"F" * 48 + b"\xcc\xdd\xee\xff"


def build_sequence_file(pairs, compression="none"):
    def prefix_lengths(*parts):
        return b"".join(bytes([len(part)]) + part for part in parts)

    sync = struct.pack(">i", -1) + os.urandom(16)
    flags = bytes([compression != "none", compression == "block"])
    codec = prefix_lengths(b"org.apache.hadoop.io.compress.DefaultCodec") if flags[0] else b""
    header = (
        b"SEQ\x06" + prefix_lengths(b"OwnKey", b"OwnValue") + flags + codec + bytes(4) + sync[4:]
    )
    if compression == "block":
        columns = [
            (bytes(map(len, column)), b"".join(column)) for column in zip(*pairs, strict=True)
        ]
        parts = [zlib.compress(part) for column in columns for part in column]
        return header + sync + bytes([len(pairs)]) + prefix_lengths(*parts)
    pairs = [(key, zlib.compress(value) if flags[0] else value) for key, value in pairs]
    return header + sync.join(struct.pack(">ii", len(k + v), len(k)) + k + v for k, v in pairs)


def test_each_output_is_new_and_private_and_nothing_else_is_deleted(fake_site, cluster):
    user_directory = cluster.get_local_path("/data/mine")
    user_directory.mkdir(parents=True)
    output_directory = OutputDirectory(fake_site, "hdfs:///data/", "name")
    leftover = cluster.get_local_path(output_directory.path) / "from-a-crash"
    leftover.mkdir(parents=True)
    with output_directory.allocate_path() as first:
        assert not leftover.exists()
        assert not cluster.get_local_path(first).exists()
        assert cluster.get_local_path(first).parent.stat().st_mode & 0o777 == 0o700
    with pytest.raises(KeyboardInterrupt), output_directory.allocate_path() as second:
        cluster.get_local_path(second).mkdir()
        raise KeyboardInterrupt
    assert first != second
    assert list(user_directory.parent.iterdir()) == [user_directory]


def test_an_unusable_parent_is_refused(fake_site, cluster):
    with pytest.raises(UsageError, match="has ' '"):
        OutputDirectory(fake_site, "/data/sales tmp", "job")
    with pytest.raises(UsageError, match="plain HDFS path"):
        OutputDirectory(fake_site, "/data/*", "name")
    cluster.files.mkdir()
    cluster.get_local_path("/file").touch()
    with (
        pytest.raises(ClusterError, match="--scratch"),
        OutputDirectory(fake_site, "/file/a", "n").allocate_path(),
    ):
        pass


def test_no_output_differs_from_an_empty_one(compute_digest):
    assert compute_digest({"_SUCCESS": b"", "part-0": b""}).records == 0
    with pytest.raises(UsageError, match="wrote nothing"):
        compute_digest({})


def test_order_and_hidden_files_never_matter_and_layout_only_for_files(compute_digest):
    baseline = compute_digest({"part-0": b"a\nb\n", "part-1": b"c\n"})
    assert baseline.has_same_files(
        compute_digest({"part-0": b"b\na\n", "part-1": b"c\n", "_logs/x": b"1", ".crc": b"2"})
    )
    for layout in ({"part-0": b"c\nb\na"}, {"part-0": b"c\n", "part-1": b"a\nb\n"}):
        assert baseline.has_same_records(compute_digest(layout))
        assert not baseline.has_same_files(compute_digest(layout))


@pytest.mark.parametrize("other", [b"a\na\nB\n", b"a\nb\n", b"a\na\nb\nb\n", b"c\nc\nb\n"])
def test_a_changed_dropped_or_duplicated_record_is_detected(compute_digest, other):
    assert not compute_digest({"part-0": b"a\na\nb\n"}).has_same_records(
        compute_digest({"part-0": other})
    )


def test_a_partition_is_part_of_its_records(compute_digest):
    baseline = compute_digest({"day=1/p": b"a\n", "day=2/p": b"b\n"})
    assert baseline.has_same_records(
        compute_digest({"day=1/q": b"a\n", "day=2/r": b"b\n", "day=3/p": b""})
    )
    assert not baseline.has_same_records(compute_digest({"day=1/p": b"b\n", "day=2/p": b"a\n"}))


@pytest.mark.parametrize(
    ("name", "compress"),
    [("p.gz", gzip.compress), ("p.bz2", bz2.compress), ("p.deflate", zlib.compress)],
)
def test_compressed_text_is_decoded(compute_digest, name, compress):
    lines = [b"a" * 1_500_000 + b"\n", b"b\n", b"c" * 700_000 + b"\n"]  # they span batches
    compressed = compress(b"".join(reversed(lines)))
    assert compute_digest({"p": b"".join(lines)}).has_same_records(
        compute_digest({name: compressed})
    )
    with pytest.raises(JobFailedError, match=f"{name} is corrupt"):
        compute_digest({name: compressed[:-9]})


def test_other_codecs_are_decoded_by_hadoop(compute_digest, tmp_path):
    (tmp_path / "bin/hadoop").write_text("#!/bin/sh\ncase $3 in *.snappy) echo a;; *) exit 1; esac")
    assert compute_digest({"p.snappy": b"compressed"}).has_same_records(
        compute_digest({"p": b"a\n"})
    )
    with pytest.raises(JobFailedError, match="cannot decode"):
        compute_digest({"p.lzo": b"compressed"})


@pytest.mark.parametrize("compression", ["none", "record", "block"])
def test_sequence_files_are_read_without_the_jobs_classes(compute_digest, compression):
    baseline = compute_digest({"p": build_sequence_file(PAIRS)})
    assert baseline.records == 3
    assert baseline.has_same_files(
        compute_digest({"p": build_sequence_file(PAIRS[::-1], compression)})
    )
    swapped = [(b"a", b"3"), PAIRS[1], (b"c", b"1")]
    assert not baseline.has_same_records(
        compute_digest({"p": build_sequence_file(swapped, compression)})
    )


def test_terasort_records_are_found_wherever_the_files_end(compute_digest):
    records = b"".join(map(build_terasort_record, range(25_000)))
    baseline = compute_digest({"p0": records})
    assert baseline.records == 25_000
    assert baseline.has_same_records(compute_digest({"p0": records[700:], "p1": records[:700]}))
    assert not baseline.has_same_records(compute_digest({"p0": records[:-100] + records[:100]}))


def test_memory_is_bounded_on_data_without_line_ends():
    file = io.BufferedReader(io.BytesIO(bytes(50_000_000)))
    tracemalloc.start()
    record_sum = RecordSum.from_hashes(hash_records("p", file))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert record_sum.record_count == 1
    assert peak < 10_000_000
