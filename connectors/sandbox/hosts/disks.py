"""A worker's slow disk: ext4 on a loop device, over a file whose rate nbdkit limits."""

import errno
import fcntl
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from connectors.sandbox.hosts.namespaces import build_nsenter_command, run_setup_command
from connectors.sandbox.hosts.plan import LOOP_CONTROL
from connectors.sandbox.processes import OWNER_VARIABLE, end_processes
from simulator.errors import ClusterError
from simulator.units import MB

_IMAGE_BYTES = 256 * 1024 * MB  # sparse
_MAX_DIRTY_BYTES = 32 * MB  # or the page cache would absorb every spill
_TIMEOUT_S = 30
_LOOP_CTL_ADD, _LOOP_CTL_REMOVE = 0x4C80, 0x4C81
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_RECORD_NAME = "loop-device"
_EXPORT_NAME = "mrtune-disk"


def create_slow_disk(directory: Path, rate: int) -> str:
    """Return a formatted loop device of `rate` bytes a second, for the node in `directory`."""
    image, export = directory / "disk.img", directory / "nbd"
    export.mkdir()
    with image.open("wb") as file:
        file.truncate(_IMAGE_BYTES)
    run_setup_command("mkfs.ext4", "-q", "-O", "^has_journal", image)
    server = ["nbdkit", "--single", "--filter=rate", "file", str(image), f"rate={8 * rate}"]
    ready_file = directory / "nbdfuse.pid"
    log = directory / "nbdfuse.log"
    with log.open("wb") as log_file:
        nbdfuse = subprocess.Popen(
            [
                *("nbdfuse", "--pidfile", str(ready_file), str(export / _EXPORT_NAME)),
                *("--command", *server, "burstiness=0.2"),
            ],
            # It must outlive the daemons, or the kernel logs I/O errors as it unmounts the disk.
            env=os.environ | {OWNER_VARIABLE: str(directory.parent)},
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )
    if not _wait_until(lambda: ready_file.exists() or nbdfuse.poll() is not None):
        raise ClusterError(f"nbdfuse was not ready after {_TIMEOUT_S} s", f"Its log is {log}")
    if nbdfuse.poll() is not None:
        raise ClusterError(f"cannot set up the disks: {log.read_text().strip()}")

    index = _add_loop_device(directory / _RECORD_NAME)
    device = f"/dev/loop{index}"
    run_setup_command("losetup", "--direct-io=on", device, export / _EXPORT_NAME)
    cache_limits = Path(f"/sys/block/loop{index}/bdi")
    try:
        (cache_limits / "strict_limit").write_text("1")
        (cache_limits / "max_bytes").write_text(str(_MAX_DIRTY_BYTES))
    except OSError as error:
        raise ClusterError(
            f"cannot limit the page cache in {cache_limits}: {error.strerror}",
            "--disk needs Linux 6.2 or newer.",
        ) from None
    return device


def mount_disk(device: str, mount_point: Path, pid: int) -> None:
    """Mount `device` in the namespaces of `pid`, until they end."""
    mount_point.mkdir()
    options = "discard,noinit_itable"  # the image stays small, and nothing is zeroed at its rate
    run_setup_command(
        "mount", "-o", options, device, mount_point, prefix=build_nsenter_command(pid)
    )


def remove_disks(run_directory: Path) -> None:
    """Remove the disks of a sandbox whose daemons have ended."""
    for record in run_directory.glob(f"*/{_RECORD_NAME}"):
        boot_id, _, index = record.read_text().rpartition(" ")
        if boot_id == _BOOT_ID.read_text():
            _remove_loop_device(int(index))
        record.unlink()
    end_processes(run_directory)
    for image in run_directory.glob("*/disk.img"):
        image.unlink()


def _add_loop_device(record: Path) -> int:
    """Return the index of a new device. An existing one would keep its cache limits afterwards."""
    try:
        index = _control_loop_devices(_LOOP_CTL_ADD, -1)
    except OSError as error:
        raise ClusterError(f"cannot create a loop device: {error.strerror}") from None
    record.write_text(f"{_BOOT_ID.read_text()} {index}")
    return index


def _remove_loop_device(index: int) -> None:
    backing_file = Path(f"/sys/block/loop{index}/loop/backing_file")

    def try_removal() -> bool:
        try:
            _control_loop_devices(_LOOP_CTL_REMOVE, index)
        except OSError as error:
            return error.errno != errno.EBUSY
        return True

    if backing_file.exists() and Path(backing_file.read_text().strip()).name == _EXPORT_NAME:
        subprocess.run(["losetup", "--detach", f"/dev/loop{index}"], capture_output=True)
    if not _wait_until(try_removal):
        raise ClusterError(f"the sandbox's /dev/loop{index} is still in use after {_TIMEOUT_S} s")


def _control_loop_devices(request: int, index: int) -> int:
    descriptor = os.open(LOOP_CONTROL, os.O_RDWR)
    try:
        return fcntl.ioctl(descriptor, request, index)
    finally:
        os.close(descriptor)


def _wait_until(is_done: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _TIMEOUT_S
    while not is_done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
