import stat

import pytest

from connectors.local.files import write_atomically


def test_temporary_file_is_complete_and_private_before_it_replaces_the_target(tmp_path):
    target = tmp_path / "target"
    target.write_bytes(b"old")
    (tmp_path / "temporary").write_bytes(b"left by a killed process")
    observed = []

    def inspect_files(temporary_path):
        mode = stat.S_IMODE(temporary_path.stat().st_mode)
        observed.extend([target.read_bytes(), temporary_path.read_bytes(), mode])

    write_atomically(
        target, b"new", 0o600, temporary_name="temporary", before_replace=inspect_files
    )
    assert observed == [b"old", b"new", 0o600]
    assert (list(tmp_path.iterdir()), target.read_bytes()) == ([target], b"new")


def test_full_disk_leaves_the_old_content_and_no_temporary_file(small_disk):
    target = small_disk.path / "target"
    target.write_bytes(b"old")
    small_disk.fill()
    entries = set(small_disk.path.iterdir())
    with pytest.raises(OSError, match="No space"):
        write_atomically(target, b"new" * 10_000)
    assert (set(small_disk.path.iterdir()), target.read_bytes()) == (entries, b"old")
