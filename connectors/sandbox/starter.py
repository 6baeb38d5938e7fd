"""Starts the daemons from a process of its own, which can have namespaces of its own.

Either process cleans up if the other dies, so an `up` that is killed leaves nothing running.
"""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import nullcontext
from pathlib import Path

from connectors.sandbox.daemons import DaemonStarter
from connectors.sandbox.distribution import Distribution
from connectors.sandbox.hosts.disks import remove_disks
from connectors.sandbox.hosts.plan import build_unshare_command
from connectors.sandbox.hosts.workers import create_workers
from connectors.sandbox.layout import Layout
from connectors.sandbox.processes import OWNER_VARIABLE, end_processes
from connectors.sandbox.record import StartRecord
from simulator.errors import ClusterError, MrtuneError


def start_daemons(layout: Layout, distribution: Distribution, record: StartRecord) -> None:
    """Return once the daemons are ready. After any error, none of them is left."""
    prefix = build_unshare_command() if record.hosts else []
    try:
        with subprocess.Popen(
            [*prefix, *_build_python_command("_start_requested_daemons")],
            cwd=layout.root,
            env=os.environ | {OWNER_VARIABLE: str(layout.root)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        ) as starter:
            assert starter.stdin and starter.stdout
            pickle.dump((layout, distribution, record), starter.stdin)
            starter.stdin.flush()
            reply = starter.stdout.read()
        if not reply:
            raise ClusterError(f"the sandbox's start ended with status {starter.returncode}")
        if error := pickle.loads(reply):
            raise error
    except BaseException:
        remove_sandbox(layout)
        raise


def remove_sandbox(layout: Layout) -> None:
    """End the sandbox's processes, and with them its namespaces and mounts. HDFS is kept."""
    end_processes(layout.root)
    remove_disks(layout.run)


def _start_requested_daemons() -> None:
    layout, distribution, record = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_abort_without_parent, daemon=True).start()
    error = None
    try:
        with create_workers(layout, record.hosts) if record.hosts else nullcontext() as prefixes:
            DaemonStarter(layout, distribution, record.get_urls(), prefixes).start_all(record.nodes)
    except MrtuneError as raised:
        error = raised
    pickle.dump(error, sys.stdout.buffer)
    sys.stdout.flush()
    os._exit(0)


def _abort_without_parent() -> None:
    """Wait until the parent closes stdin. Replacing this process then stops its other thread."""
    os.read(sys.stdin.fileno(), 1)
    os.execv(sys.executable, _build_python_command("_remove_owning_sandbox"))


def _remove_owning_sandbox() -> None:
    remove_sandbox(Layout(Path(os.environ[OWNER_VARIABLE])))


def _build_python_command(function_name: str) -> list[str]:
    return [sys.executable, "-c", f"import {__name__} as starter; starter.{function_name}()"]
