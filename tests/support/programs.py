"""Runs external programs that a test needs to succeed."""

import subprocess


def run_program(command, **options):
    """Return the standard output of `command`, or fail with all of its output."""
    result = subprocess.run(
        command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options
    )
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr[-4000:]}"
    return result.stdout
