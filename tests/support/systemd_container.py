"""A minimal Debian in Linux namespaces, with a real systemd as PID 1 and only a loopback network.

`python -m tests.support.systemd_container` builds the cached root file system.
"""

import os
import platform
import shutil
import subprocess
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from filelock import FileLock

from tests.support.directories import CACHE_DIRECTORY
from tests.support.waiting import wait_until

_PACKAGES = (
    "systemd,sudo,procps,krb5-kdc,krb5-admin-server,"
    "libsqlite3-0,libssl3,libffi8,libexpat1,libbz2-1.0,liblzma5"  # for the host's Pythons
)
# These would act on the host's kernel or hardware.
_MASKED_UNITS = (
    "console-getty.service",
    "dev-hugepages.mount",
    "getty.target",
    "proc-sys-fs-binfmt_misc.automount",
    "proc-sys-fs-binfmt_misc.mount",
    "sys-fs-fuse-connections.mount",
    "sys-kernel-config.mount",
    "sys-kernel-debug.mount",
    "sys-kernel-tracing.mount",
    "systemd-binfmt.service",
    "systemd-journald-audit.socket",
    "systemd-logind.service",
    "systemd-modules-load.service",
    "systemd-networkd.service",
    "systemd-pstore.service",
    "systemd-random-seed.service",
    "systemd-remount-fs.service",
    "systemd-sysctl.service",
    "timers.target",
)
_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}


class Container:
    """A running container, whose systemd has the process id `pid` on the host."""

    def __init__(self, pid: int) -> None:
        self.pid = pid

    def get_path(self, path: str) -> Path:
        """Return the host's path to the container's absolute `path`.

        Never resolve it, or pass through an absolute symlink: both lead to the host's own files.
        """
        return Path(f"/proc/{self.pid}/root{path}")

    def write_file(self, path: str, text: str, mode: int = 0o644) -> None:
        host_path = self.get_path(path)
        host_path.parent.mkdir(parents=True, exist_ok=True)
        host_path.write_text(text)
        host_path.chmod(mode)

    def start(self, script: str, user: str = "root", **options) -> subprocess.Popen:
        """Start a shell `script` as `user`. `options` are those of `subprocess.Popen`."""
        command = ["nsenter", f"--target={self.pid}", "--all", "--root", "--wd"]
        command += ["runuser", "--user", user, "--", "sh", "-euc", script]
        return subprocess.Popen(
            command, env=_ENVIRONMENT, stdin=subprocess.DEVNULL, text=True, **options
        )

    def run(self, script: str, user: str = "root", check: bool = True):
        """Run a shell `script` and return its CompletedProcess. With `check` it must succeed."""
        process = self.start(script, user, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        stdout, stderr = process.communicate()
        if check:
            assert process.returncode == 0, f"{script}\n{stdout}{stderr}"
        return subprocess.CompletedProcess(script, process.returncode, stdout, stderr)


@contextmanager
def start_container(work_directory: Path, binds: Mapping[Path, str]) -> Iterator[Container]:
    """Boot a container in which each key of `binds` is mounted read-only at its value.

    Meanwhile the calling thread uses the container's network. All changes are lost at the end.
    """
    if os.geteuid() != 0:
        pytest.skip("starting systemd in a container needs root")
    root_tree = build_root_tree()
    with _create_cgroup() as cgroup:
        # The cgroup namespace is rooted at the cgroup that `unshare` is in.
        command = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup]
        command += ["setpriv", "--pdeathsig=KILL", "unshare", "--pid", "--fork", "--kill-child"]
        command += ["--mount", "--propagation=private", "--uts", "--ipc", "--cgroup", "--net"]
        command += [Path(__file__).with_name("container_init.sh"), root_tree, work_directory]
        for source, target in binds.items():
            command += [source, target]
        with psutil.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True) as unshare:
            try:
                container = _wait_for_boot(unshare)
                with _enter_network_namespace(container.pid):
                    yield container
            finally:
                if unshare.poll() is None:
                    unshare.kill()


def build_root_tree() -> Path:
    """Return the cached root file system, after building it with debootstrap if necessary."""
    # The host's release, because the host's Pythons and Java run inside.
    release = platform.freedesktop_os_release().get("VERSION_CODENAME", "")
    checksum = zlib.crc32(repr((_PACKAGES, _MASKED_UNITS)).encode())
    tree = CACHE_DIRECTORY / f"systemd-{release}-{checksum:08x}"
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE_DIRECTORY / "systemd.lock"):
        if tree.is_dir():
            return tree
        assert shutil.which("debootstrap"), "debootstrap is missing: `make test-all` installs it"
        partial_tree = CACHE_DIRECTORY / "systemd-partial"
        shutil.rmtree(partial_tree, ignore_errors=True)
        # With a mount namespace, an interrupted debootstrap leaves nothing mounted.
        command = ["unshare", "--mount", "--uts", "debootstrap", "--variant=minbase"]
        subprocess.run([*command, f"--include={_PACKAGES}", release, partial_tree], check=True)
        for unit in _MASKED_UNITS:
            (partial_tree / "etc/systemd/system" / unit).symlink_to("/dev/null")
        (partial_tree / "etc/hostname").write_text("localhost\n")
        (partial_tree / "etc/hosts").write_text("127.0.0.1 localhost\n")
        (partial_tree / "etc/resolv.conf").write_text("")
        partial_tree.rename(tree)
    return tree


@contextmanager
def _create_cgroup() -> Iterator[Path]:
    """Yield a new child of this process's cgroup, and remove it with its descendants."""
    mounts = [mount for mount in psutil.disk_partitions(all=True) if mount.fstype == "cgroup2"]
    assert mounts, "systemd needs a cgroup2 file system, and none is mounted"
    current_cgroup = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    cgroup = Path(mounts[0].mountpoint, current_cgroup, f"mrtune-test-{os.urandom(4).hex()}")
    cgroup.mkdir()
    try:
        yield cgroup
    finally:
        wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
        for directory, _, _ in cgroup.walk(top_down=False):
            directory.rmdir()


def _wait_for_boot(unshare: psutil.Popen) -> Container:
    def find_booted_container():
        assert unshare.poll() is None, "the container exited while booting; see its stderr"
        for child in unshare.children():
            container = Container(child.pid)
            # Until the child is systemd, its root directory may still be the host's.
            if child.name() == "systemd":
                state = container.run("systemctl is-system-running", check=False).stdout.strip()
                if state in ("running", "degraded"):
                    return container
        return None

    return wait_until(find_booted_container, description="systemd finishes booting")


@contextmanager
def _enter_network_namespace(pid: int) -> Iterator[None]:
    with open("/proc/thread-self/ns/net") as original, open(f"/proc/{pid}/ns/net") as target:
        os.setns(target, os.CLONE_NEWNET)
        try:
            yield
        finally:
            os.setns(original, os.CLONE_NEWNET)


if __name__ == "__main__":
    build_root_tree()
