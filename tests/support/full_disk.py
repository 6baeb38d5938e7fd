"""A small real file system that a test can fill, so that writes fail with ENOSPC."""

import errno
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass(frozen=True)
class SmallDisk:
    """A tmpfs mounted at `path`."""

    path: Path

    def fill(self) -> None:
        """Use all free blocks. Empty files and directories can still be created."""
        with (self.path / ".filler").open("ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def free(self) -> None:
        """Release the blocks that `fill` used."""
        (self.path / ".filler").unlink(missing_ok=True)


@contextmanager
def mount_small_disk(directory: Path, size_mb: int = 16) -> Iterator[SmallDisk]:
    """Mount a tmpfs of `size_mb` MB on `directory`, or skip the test without the privilege."""
    directory.mkdir(parents=True, exist_ok=True)
    command = ["mount", "-t", "tmpfs", "-o", f"size={size_mb}m,mode=755", "tmpfs", directory]
    mount = subprocess.run(command, capture_output=True, text=True)
    if mount.returncode != 0:
        pytest.skip(f"cannot mount a tmpfs, which needs root: {mount.stderr.strip()}")
    try:
        yield SmallDisk(directory)
    finally:
        # Lazily, because a failed test may still hold files open.
        subprocess.run(["umount", "--lazy", directory], check=True)
