"""Runs a user's command with extra settings and a private output directory."""

from connectors.injection.inject import load_command_site
from connectors.launch.applications import KillFailedError
from connectors.launch.digest import OutputDigest
from connectors.launch.output_directory import OutputDirectory
from connectors.launch.repetition import (
    check_job_keys,
    check_repeatable,
    has_output,
    substitute_output,
)
from connectors.launch.run import LaunchResult, kill_tagged_launch, launch_command
from connectors.launch.signals import exit_on_termination

__all__ = [
    "KillFailedError",
    "LaunchResult",
    "OutputDigest",
    "OutputDirectory",
    "check_job_keys",
    "check_repeatable",
    "exit_on_termination",
    "has_output",
    "kill_tagged_launch",
    "launch_command",
    "load_command_site",
    "substitute_output",
]
