"""Runs commands inside a host. A namespace has no name, so it ends with its last process."""

import os
import shlex
import subprocess
from collections.abc import Sequence

from connectors.sandbox.hosts.plan import get_search_path
from simulator.errors import ClusterError

# Each kind of namespace under /proc/PID/ns, with its option of `nsenter`.
_NSENTER_OPTIONS = {"user": "--user", "net": "--net", "uts": "--uts", "mnt": "--mount"}


def build_nsenter_command(pid: int) -> list[str]:
    """Return the prefix that runs a command in the namespaces of `pid`, in this directory."""
    options = [
        option
        for kind, option in _NSENTER_OPTIONS.items()
        if not os.path.samefile(f"/proc/{pid}/ns/{kind}", f"/proc/self/ns/{kind}")
    ]
    if not options:
        return []
    # `nsenter --wd` would keep the old namespace's directory, for which getcwd fails.
    change_directory = ["env", "--chdir", os.getcwd()]
    return ["nsenter", f"--target={pid}", "--preserve-credentials", *options, *change_directory]


def run_setup_command(*command: object, prefix: Sequence[str] = ()) -> None:
    """Run `command` after `prefix`. Raise ClusterError with its message if it fails."""
    words = list(map(str, command))
    result = subprocess.run(
        [*prefix, *words],
        env=os.environ | {"PATH": get_search_path()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise ClusterError(
            f"cannot set up the hosts: `{shlex.join(words)}` failed ({result.stderr.strip()})"
        )
