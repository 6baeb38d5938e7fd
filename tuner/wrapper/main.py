"""`mrtune run`: whatever fails inside mrtune, the command runs exactly once."""

from __future__ import annotations

import argparse
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NoReturn, TypeVar

from connectors.config.reader import load_site_conf
from connectors.injection.command import LAUNCH_VARIABLE
from connectors.injection.conf_directory import resolve_conf_directory
from connectors.injection.conf_overlay import share_overlay
from connectors.injection.inject import PreparedCommand, inject_settings
from simulator.hadoop.mapreduce import keys
from tuner.wrapper import process
from tuner.wrapper.launch_journal import is_overlay_in_use
from tuner.wrapper.launch_metadata import OWNER_PERMISSIONS
from tuner.wrapper.settings_selection import Selection, select_settings

SUMMARY = "Run a recurring job once, with the settings that the daemon has published for it."

Result = TypeVar("Result")

_FILE_TIMEOUT_S = 1.5  # a directory on NFS may never respond
_EPILOG = """\
Streams, signals and the exit code are the command's own. With no usable
settings, or with MRTUNE_DISABLE=1, the command runs unchanged.

example:
  mrtune run --name nightly -- hadoop jar app.jar Main /logs/2025-01-31 /out"""


def main(argv: Sequence[str]) -> NoReturn:
    options = parse_arguments(argv)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    is_disabled = os.environ.get("MRTUNE_DISABLE", "").lower() not in ("", "0", "false", "no")
    is_nested = LAUNCH_VARIABLE in os.environ  # the settings of the outer `run` or `tune` apply
    if is_disabled or is_nested:
        process.exec_command(options.command, {})
    with ExitStack() as cleanup:
        try:
            (stamp, journal, warning), prepared = _prepare_launch(options, cleanup)
            overlay_path = str(prepared.overlay.root)
            lock = journal.open(stamp, overlay_path) if journal else -1
        except Exception as error:
            cleanup.close()
            _warn_untuned(str(error))
            process.exec_command(options.command, {})
        if warning:
            _warn_untuned(warning)
        for bypass in prepared.bypasses:
            _print_warning(str(bypass))
        exit_status = process.supervise_command(prepared.command, prepared.variables)
        with suppress(Exception):
            if journal:
                call_with_timeout(
                    lambda: journal.close(stamp, lock, exit_status == 0), "the state directory"
                )
            elif not is_overlay_in_use(overlay_path):
                cleanup.close()
        process.exit_with_status(exit_status)  # skips `cleanup`: the journal deletes the overlay


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="mrtune run",
        usage="%(prog)s [--name NAME] [--allow NAME] [--folder DIR] -- COMMAND",
        description=SUMMARY.replace("daemon ", "daemon\n"),
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    permissions = ", ".join(OWNER_PERMISSIONS)
    parser.add_argument("--name", default="", help="Identifies the job. Default: its command line.")
    parser.add_argument(
        "--allow", action="append", metavar="NAME", help=f"Riskier settings: {permissions}."
    )
    parser.add_argument(
        "--folder", type=Path, metavar="DIR", help="Where the daemon publishes (MRTUNE_PUBLISHED)."
    )
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="COMMAND", help="What you run today."
    )
    options = parser.parse_args(argv)
    if options.command[:1] == ["--"]:
        options.command = options.command[1:]
    if not options.command:
        parser.error("there is no command to run. Put it after `--`.")
    options.allow = sorted(set(" ".join(options.allow or ()).lower().replace(",", " ").split()))
    for name in set(options.allow) - set(OWNER_PERMISSIONS):
        parser.error(f"--allow takes {permissions}; not {name!r}. Only the daemon allows others.")
    return options


def call_with_timeout(function: Callable[[], Result], subject: str) -> Result:
    """Return `function()`, or raise a TimeoutError that names the `subject` that it reads."""
    outcomes: list[Result | Exception] = []

    def call_function() -> None:
        try:
            outcomes.append(function())
        except Exception as error:
            outcomes.append(error)

    thread = threading.Thread(target=call_function, daemon=True)
    thread.start()
    thread.join(_FILE_TIMEOUT_S)
    if not outcomes:
        raise TimeoutError(f"timed out after {_FILE_TIMEOUT_S} s reading {subject}")
    outcome = outcomes[0]
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _prepare_launch(
    options: argparse.Namespace, cleanup: ExitStack
) -> tuple[Selection, PreparedCommand]:
    """Select the settings, and create an overlay for them that lasts until `cleanup` closes."""
    command = options.command
    directory = resolve_conf_directory(command, os.environ)
    site = call_with_timeout(lambda: load_site_conf(directory.path), str(directory.path))
    selection = call_with_timeout(
        lambda: select_settings(command, options.name, options.allow, site, options.folder),
        f"{options.folder or 'the published directory'} or the state directory",
    )
    stamp = selection.stamp
    settings = stamp.proposal.render_settings(site.values)
    settings[keys.LAUNCH_METADATA] = stamp.to_text()
    prepared = cleanup.enter_context(inject_settings(site, command, settings, stamp.tag, directory))
    share_overlay(prepared.overlay, site.directory)
    return selection, prepared


def _warn_untuned(cause: str) -> None:
    _print_warning(f"{cause.removesuffix('.')}. Running the command without tuned settings.")


def _print_warning(message: str) -> None:
    with suppress(OSError):
        print(f"mrtune: {message}", file=sys.stderr, flush=True)
