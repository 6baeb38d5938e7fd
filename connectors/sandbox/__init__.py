"""A real Hadoop on this machine, for trying mrtune and for testing it."""

from connectors.sandbox.lifecycle import (
    Status,
    build_client_prefix,
    get_environment,
    get_status,
    start_sandbox,
    stop_sandbox,
)

__all__ = [
    "Status",
    "build_client_prefix",
    "get_environment",
    "get_status",
    "start_sandbox",
    "stop_sandbox",
]
