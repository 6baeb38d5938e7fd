"""The hosts that `sandbox up --hosts` asks for, and whether this machine can provide them."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import psutil

from simulator.errors import MissingProgramError, UsageError
from simulator.units import MB

MASTER_HOST = "sandbox-master"
WORKER_MEMORY_MB = 4096
LOOP_CONTROL = Path("/dev/loop-control")

_DAEMON_MEMORY_MB = 1024  # resident, for one host's daemons together
_RATE = re.compile(r"(\d+(?:\.\d+)?) *([kKmMgG])(i?)(\w*?)(/s|ps)?")
_MIN_RATE, _MAX_RATE = 10**5, 10**11  # bytes a second
# Each program, with its Debian package.
_NAMESPACE_PROGRAMS = {"unshare": "util-linux", "nsenter": "util-linux", "ip": "iproute2"}
_DISK_PROGRAMS = {"nbdkit": "nbdkit", "nbdfuse": "libnbd-bin", "mkfs.ext4": "e2fsprogs"}


class HostPlan(NamedTuple):
    """The workers beside one master. Rates are in bytes a second, and None is unlimited."""

    worker_count: int
    link_rate: int | None = None
    disk_rate: int | None = None

    @property
    def cluster_id(self) -> str:
        """A YARN cluster id that keeps tunings at different rates apart."""
        return f"sandbox-{self.worker_count}-{self.link_rate or 0}-{self.disk_rate or 0}"

    def format_options(self) -> str:
        options = [f"--hosts {self.worker_count}"]
        if self.link_rate:
            options.append(f"--link {self.link_rate * 8 / 10**6:g}Mbit")
        if self.disk_rate:
            options.append(f"--disk {self.disk_rate / 10**6:g}MB/s")
        return " ".join(options)


def get_worker_host(number: int) -> str:
    return f"sandbox-worker-{number}"


def parse_rate(option: str, text: str) -> int:
    """Return the bytes a second in `text`, such as 100Mbit or 25MB/s."""
    match = _RATE.fullmatch(text.strip())
    number, prefix, binary, unit, suffix = match.groups() if match else ("",) * 5
    if unit.lower() in ("bit", "bits") or (unit == "b" and (suffix == "ps" or prefix.isupper())):
        unit_bytes = 1 / 8
    elif unit == "B":
        unit_bytes = 1
    else:  # also `25mb`, which people type for either
        raise UsageError(f"{option} takes a rate such as 100Mbit or 25MB/s, not {text!r}")
    multiple = (1024 if binary else 1000) ** ("kmg".index(prefix.lower()) + 1)
    rate: float = float(number) * multiple * unit_bytes
    if not _MIN_RATE <= rate <= _MAX_RATE:
        raise UsageError(f"{option} must be from 0.1 MB/s to 100 GB/s, not {text!r}")
    return round(rate)


def check_requirements(plan: HostPlan) -> None:
    """Raise unless this machine and user can run `plan`. It changes nothing."""
    required_mb = plan.worker_count * (WORKER_MEMORY_MB + _DAEMON_MEMORY_MB) + 2 * _DAEMON_MEMORY_MB
    total_mb = psutil.virtual_memory().total // MB
    if required_mb > total_mb:
        raise UsageError(
            f"--hosts {plan.worker_count} needs {required_mb:,} MB of memory, and this machine has "
            f"{total_mb:,} MB",
            f"Each host takes {WORKER_MEMORY_MB + _DAEMON_MEMORY_MB:,} MB.",
        )
    if plan.disk_rate and not (os.geteuid() == 0 and os.access(LOOP_CONTROL, os.W_OK)):
        raise UsageError(
            f"--disk needs root and a loop device for each host, and {LOOP_CONTROL} is not usable",
            "Run it as root, after `modprobe loop`, or leave out --disk.",
        )
    programs = _NAMESPACE_PROGRAMS | (_DISK_PROGRAMS if plan.disk_rate else {})
    for program, package in programs.items():
        if not shutil.which(program, path=get_search_path()):
            raise MissingProgramError(
                f"{plan.format_options()} needs `{program}`",
                f"Install it: `sudo apt-get install {package}`.",
            )
    probe = subprocess.run([*build_unshare_command(), "true"], capture_output=True, text=True)
    if probe.returncode:
        raise UsageError(
            f"--hosts needs namespaces, which this user may not create ({probe.stderr.strip()})",
            "Run it as root, or allow user namespaces: see user.max_user_namespaces and, on "
            "Ubuntu, kernel.apparmor_restrict_unprivileged_userns.",
        )


def build_unshare_command() -> list[str]:
    """Return the command that creates the master's namespaces."""
    user_options = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    return ["unshare", *user_options, "--net", "--uts", "--mount", "--propagation=slave"]


def get_search_path() -> str:
    """Return PATH with the directories of `ip` and `tc`, which Debian omits for ordinary users."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
