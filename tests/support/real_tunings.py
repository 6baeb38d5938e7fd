"""Stores tunings from a real Hadoop, whose runs are in the corpus, in the format of 0.4.0."""

import json
from functools import cache
from pathlib import Path

from benchmarks.corpus import load_corpus
from connectors.config.writer import render_site_xml
from connectors.local.state_directory import ensure_state_directory
from tests.support.released_state import restore_database
from tuner.store.connection import open_database

_SCHEMA = "CREATE TABLE salt (value); CREATE TABLE trials (position, command, record);"


@cache
def _load_runs():
    return {run.jobs[0].job_id: run for run in load_corpus() if run.chosen_by == "tune"}


def store_tuning(job_name, modify_record=lambda number, record: record):
    """Store the tuning with `job_name` as its id, and return what `tune --json` printed."""
    results = json.loads(Path(__file__).with_suffix(".json").read_text())
    result = next(iter(results.values()))[job_name]
    dump = _SCHEMA
    for number, run in enumerate(result["runs"], 1):
        real_run = _load_runs()[run["job_ids"][0]]
        record = run | {
            "tag": str(number),
            "changes": real_run.changes,
            "jobs": [job.to_json() for job in real_run.jobs],
            "output": None,
            "diagnostics": "",
            "started_ms": real_run.jobs[0].submit_ms,
            "wall_s": run["runtime_s"],
            "context": "context",
            "concludes": number == len(result["runs"]),
        }
        text = json.dumps(modify_record(number, record)).replace("'", "''")
        dump += f"INSERT INTO trials VALUES ({number}, '{job_name}', '{text}');"
    directory = ensure_state_directory()
    restore_database(directory / "runs.sqlite", dump)
    (directory / "settings").mkdir(exist_ok=True)
    (directory / f"settings/{job_name}.xml").write_bytes(render_site_xml(result["settings"]))
    open_database()
    return result
