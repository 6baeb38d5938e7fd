"""Reads a run as 0.4.0 stored it, and removes the secrets that 0.4.0 did not recognize."""

from collections.abc import Mapping
from typing import Any

from simulator.hadoop.application import ApplicationRun
from simulator.hadoop.redaction import redact_secrets, summarize_diagnostics
from tuner.store.runs.trial_rows import redact_stamp
from tuner.tuning.engine import get_engine, parse_stored_run

ENGINE_NAME = "mapreduce"  # the only one up to 0.4.0


def parse_released_run(stored: Mapping[str, Any]) -> ApplicationRun:
    """Return the run of the stored form `stored`, in which an attempt ends with its diagnostics."""
    return parse_stored_run(
        ENGINE_NAME,
        {
            **stored,
            "name": redact_secrets(stored["name"]),
            "diagnostics": summarize_diagnostics(stored["diagnostics"]),
            "conf": {key: _redact_value(key, value) for key, value in stored["conf"].items()},
            "attempts": [
                [*fields, diagnostics and summarize_diagnostics(diagnostics)]
                for *fields, diagnostics in stored["attempts"]
            ],
        },
    )


def _redact_value(key: str, value: str) -> str:
    if key != get_engine(ENGINE_NAME).metadata_key:
        return redact_secrets(value)
    return redact_stamp(value)
