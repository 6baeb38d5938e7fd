"""Runs the command with the streams, signals and exit status that it would have unwrapped."""

from __future__ import annotations

import errno
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from connectors.injection.conf_directory import parse_environment

_FORWARDED_SIGNALS = {
    signal.SIGTERM,
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
}
_PR_SET_PDEATHSIG = 1
_SI_KERNEL = 128


def exec_command(command: Sequence[str], variables: Mapping[str, str]) -> NoReturn:
    """Replace this process with `command`. If it cannot start, exit as a shell would."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
        signal.signal(number, signal.SIG_DFL)
    environment = {**_read_original_environment(), **variables}
    try:
        os.execvpe(command[0] or " ", list(command), environment)
    except OSError as error:
        if error.errno == errno.ENOEXEC:  # a script without `#!`
            os.execve("/bin/sh", ["sh", "-c", '"$@"', "sh", *command], environment)
        print(f"mrtune: cannot run {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127 if error.errno == errno.ENOENT else 126)


def supervise_command(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """Run `command`, forwarding signals. Return its exit code, or minus its fatal signal."""
    awaited_signals = {*_FORWARDED_SIGNALS, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited_signals)
    child_pid = os.fork()
    if child_pid == 0:
        _set_parent_death_signal()
        signal.pthread_sigmask(signal.SIG_SETMASK, original_mask)
        exec_command(command, variables)
    while True:
        received = signal.sigwaitinfo(awaited_signals)
        if received.si_signo == signal.SIGCHLD:
            exited_pid, status = os.waitpid(child_pid, os.WNOHANG)
            if exited_pid:
                return os.waitstatus_to_exitcode(status)
        # The kernel sends a terminal's Ctrl-C to the child too.
        elif received.si_code != _SI_KERNEL or received.si_signo == signal.SIGHUP:
            with suppress(OSError):
                os.kill(child_pid, received.si_signo)


def exit_with_status(code: int) -> NoReturn:
    """Exit with `code`, or die of the signal `-code`, without running cleanup handlers."""
    if code < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        os.kill(os.getpid(), -code)
    os._exit(code if code >= 0 else 128 - code)


def _read_original_environment() -> dict[str, str]:
    """Return the environment without Python's added LC_CTYPE, which changes Java's charset."""
    try:
        return parse_environment(Path("/proc/self/environ").read_bytes())
    except OSError:  # as in a chroot
        return dict(os.environ)


def _set_parent_death_signal() -> None:
    """Have the kernel kill this process with its parent, which cannot forward SIGKILL."""
    with suppress(ImportError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
