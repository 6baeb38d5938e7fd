"""Reads each packet's time and rule from a capture or a CSV file."""

from connectors.traces.trace import Trace

__all__ = ["Trace"]
