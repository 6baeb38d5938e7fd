"""Finds and terminates a sandbox's processes.

They are identified by a variable in their environment, which containers inherit. Unlike a pid
file, it cannot go stale, and it still finds the containers of a NodeManager that has died.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from simulator.errors import ClusterError

OWNER_VARIABLE = "MRTUNE_SANDBOX_OWNER"
DAEMON_FLAG = "-Dmrtune.daemon="
# These get SIGTERM first. The others have no state to save, and would wait for stopped peers.
_STATEFUL_DAEMONS = ("namenode", "datanode", "historyserver")
_TERMINATION_TIMEOUT_S = 10


def find_running_daemons(root: Path) -> dict[str, int]:
    """Return the process id of each daemon, by name."""
    return {daemon: process.pid for process, daemon in _find_owned_processes(root) if daemon}


def end_processes(root: Path) -> None:
    """Terminate every process of the sandbox in `root`, and wait until none is left."""
    start = time.monotonic()
    while owned := list(_find_owned_processes(root)):
        elapsed_s = time.monotonic() - start
        if elapsed_s > 3 * _TERMINATION_TIMEOUT_S:
            pids = ", ".join(str(process.pid) for process, _ in owned)
            raise ClusterError(f"the sandbox's processes {pids} survive SIGKILL")
        for process, daemon in owned:
            with contextlib.suppress(psutil.NoSuchProcess):
                is_stateful = (daemon or "").startswith(_STATEFUL_DAEMONS)
                if is_stateful and elapsed_s < _TERMINATION_TIMEOUT_S:
                    process.terminate()
                else:
                    process.kill()
        time.sleep(0.3)


def _find_owned_processes(root: Path) -> Iterator[tuple[psutil.Process, str | None]]:
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.uids().real != os.getuid() or process.pid == os.getpid():
                continue
            if process.environ().get(OWNER_VARIABLE) == str(root):
                flags = [
                    argument for argument in process.cmdline() if argument.startswith(DAEMON_FLAG)
                ]
                yield process, flags[0].removeprefix(DAEMON_FLAG) if flags else None
