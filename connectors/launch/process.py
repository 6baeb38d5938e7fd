"""The user's command as a local process: starts it, follows its output and terminates it."""

import os
import re
import subprocess
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

from connectors.injection.command import LAUNCH_VARIABLE, redact_command_secrets
from simulator.errors import MissingProgramError
from simulator.hadoop.redaction import redact_secrets

# As Hadoop's client logs a submission, and as Hive does for MapReduce and for Tez.
_SUBMISSION = re.compile(
    r"(?:Submitted application application|Starting Job = job|with App id application)(_\d+_\d+)"
)
_TAIL_LINE_COUNT = 40
_MAX_LINE_BYTES = 4096
_TERMINATION_TIMEOUT_S = 5


class ClientProcess:
    """A running command. `variables` must set LAUNCH_VARIABLE, which marks its descendants."""

    def __init__(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        self.logged_application_ids: list[str] = []
        self._tag = variables[LAUNCH_VARIABLE]
        self._command = command
        self._last_lines: deque[str] = deque(maxlen=_TAIL_LINE_COUNT)
        try:
            self._process = subprocess.Popen(
                command,
                env={**os.environ, **variables},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise MissingProgramError(
                f"cannot run {redact_secrets(command[0])}: {error.strerror}",
                "It must be an executable file, on PATH or given with its directory.",
            ) from None
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()

    def wait_for_exit(self) -> int:
        """Return the exit code as a shell reports it."""
        code = self._process.wait()
        return code if code >= 0 else 128 - code

    def get_output_tail(self) -> str:
        return redact_command_secrets("".join(self._last_lines.copy()), self._command).strip()

    def is_running(self) -> bool:
        """Return whether the command runs, or a background process that holds its output open."""
        if self._process.poll() is None:
            return True
        self._reader.join(0.5)
        return self._reader.is_alive() and bool(_find_processes(None, self._process.pid))

    def terminate(self) -> None:
        terminate_processes(self._tag, self._process.pid)
        self._process.wait()
        self._reader.join(1)

    def _read_output(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            is_line_start = True
            while chunk := output.readline(_MAX_LINE_BYTES):
                text = chunk.decode(errors="replace")
                for suffix in _SUBMISSION.findall(text):
                    self.logged_application_ids.append(f"application{suffix}")
                if is_line_start:  # the rest of a long line may begin in the middle of a secret
                    self._last_lines.append(text.rstrip("\r\n") + "\n")
                is_line_start = text.endswith("\n")


def terminate_processes(tag: str, process_group: int | None = None) -> None:
    """Send SIGTERM and then SIGKILL to the processes of the launch with `tag`."""
    for send_signal in (psutil.Process.terminate, psutil.Process.kill, psutil.Process.kill):
        for process in _find_processes(tag, process_group):
            with suppress(psutil.Error):
                send_signal(process)
        deadline = time.monotonic() + _TERMINATION_TIMEOUT_S
        while _find_processes(tag, process_group) and time.monotonic() < deadline:
            time.sleep(0.05)


def _find_processes(tag: str | None, process_group: int | None) -> list[psutil.Process]:
    """Return this user's live processes that carry `tag` or belong to `process_group`."""
    processes = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.uids().real != os.getuid() or process.status() == psutil.STATUS_ZOMBIE:
                continue
            is_in_group = os.getpgid(process.pid) == process_group
            if is_in_group or (tag and process.environ().get(LAUNCH_VARIABLE) == tag):
                processes.append(process)
    return processes
