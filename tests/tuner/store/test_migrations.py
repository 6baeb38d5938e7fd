"""What 0.1.0 and 0.4.0 stored opens whole."""

import gzip
import json
import os
import shutil
import sqlite3
import subprocess
import zlib
from contextlib import closing

import pytest

from connectors.local.state_directory import get_state_directory
from simulator.hadoop.cluster import Cluster, NodeClass, Scheduler
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings
from tests.support.cli import invoke_mrtune
from tests.support.python39 import find_python39
from tests.support.released_state import (
    FIXTURES,
    RELEASED_DIRECTORY,
    read_fixture,
    read_json_fixture,
    restore_database,
    restore_state,
)
from tests.support.stub_jobs import parse_properties
from tuner.store import queries
from tuner.store.connection import open_database
from tuner.store.job_detail import load_job_detail
from tuner.store.job_repository import JobRepository
from tuner.store.job_state import JobState

INPUTS = read_json_fixture("inputs.json")
EXPECTED = read_json_fixture("expected/commands.json.gz")
VALIDATED_ID = INPUTS["tune"]["tune-validated"]["id"]
# 0.4.0 also counted this tuning's runs as those of an ordinary job.
(DUPLICATE_ID,) = (
    job["id"]
    for job in EXPECTED["jobs"]
    if (job["name"], job["source"]) == ("tune-tuned", "history")
)
# To rename or remove one of these, add a migration.
SCHEMA_2_OUTCOME_KEYS = """
    status reason needs_attention settings required_permissions measured baseline_runtime_s
    best_runtime_s baseline_memory_gb_s best_memory_gb_s saved_s saved_gb_s possible_s possible_gb_s
"""
SCHEMA_2_DETAIL_KEYS = """
    reasons locked_keys advised_changes context serial best trial trial_expires_ms failures_seen
    last_launch since_ms restart_reason stage_signature capacity decided_ms converged runtime_curves
    usual_input_bytes noise memory_floors suspended_ms handed_over verified
    previous_stage_signature optional_stage_ms
"""
RUN_KEYS = ("purpose", "state", "runtime_s", "predicted_runtime_s", "input_bytes")


@pytest.fixture
def released(service, tmp_path):
    """Return the service, with the state, site files, clock and cluster of the fixtures."""
    restore_state(get_state_directory(), tmp_path / "published")
    shutil.copytree(FIXTURES / "conf", service.conf_directory, dirs_exist_ok=True)
    service.clock.set_time(INPUTS["now_ms"])
    cluster = INPUTS["cluster"]
    service.cluster = Cluster(
        tuple(NodeClass(**nodes) for nodes in cluster["nodes"]),
        Scheduler(**cluster["scheduler"]),
        hosts=cluster["hosts"],
        hadoop_version=tuple(cluster["hadoop_version"]),
    )
    service.config = service.config.model_copy(update={"published_folder": tmp_path / "published"})
    return service


def execute_sql(name, statement):
    with closing(sqlite3.connect(get_state_directory() / name)) as connection, connection:
        connection.execute(statement)


def run_released_wrapper(service, name):
    """Return the settings that 0.4.0's `mrtune-run` gives the job, on Python 3.9."""
    wrapper = service.directory / "mrtune-run"
    wrapper.write_bytes(read_fixture("mrtune-run.gz"))
    variables = {
        "PATH": f"{FIXTURES / 'bin'}:{os.environ['PATH']}",
        "MRTUNE_HOME": str(service.directory / "edge"),
        "MRTUNE_PUBLISHED": str(service.published_directory),
    }
    result = subprocess.run(
        [find_python39(), wrapper, *INPUTS["run"][name]["arguments"]],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return parse_properties(result.stdout)


def test_every_job_keeps_its_outcome_runs_reasons_and_export(released):
    jobs = {job["id"]: job for job in invoke_mrtune("jobs", "--json").parse_json_lines()}
    assert jobs.keys() == {job["id"] for job in EXPECTED["jobs"]} - {DUPLICATE_ID}
    for expected in EXPECTED["jobs"]:
        if expected["id"] in (DUPLICATE_ID, VALIDATED_ID):
            continue
        job = jobs[expected["id"]]
        ignored = {"reason", "name"} if "hunter" in expected["name"] else {"reason"}
        for key in expected.keys() - ignored:
            assert job[key] == expected[key], (expected["name"], key)

        shown = invoke_mrtune("show", job["id"], "--json").parse_json()
        expected_shown = EXPECTED["show"][job["id"]]
        for run, expected_run in zip(shown["runs"], expected_shown["runs"], strict=True):
            for key in RUN_KEYS:
                assert run[key] == expected_run[key], (job["name"], key)
            assert sorted(run["job_ids"]) == sorted(expected_run["job_ids"])
        assert shown["left_alone"] == expected_shown["left_alone"]
        if job["source"] == "tune":
            assert bool(shown["reasons"]) == bool(expected_shown["reasons"])
        else:
            assert shown["reasons"] == expected_shown["reasons"]
        if job["settings"]:
            exported = invoke_mrtune("export", job["id"], "--json").parse_json()
            assert exported == EXPECTED["export"][job["id"]]
    assert [path.name for path in get_state_directory().glob("*.sqlite*")] == ["service.sqlite"]


def test_a_tuning_that_was_validated_is_tuned_again(released):
    job = queries.find_job(VALIDATED_ID)
    assert (job.status, bool(job.settings)) == ("tuned", True)
    assert {run.origin for run in load_job_detail(job).runs} == {"tune", "validate"}


def test_exclusions_survive(released):
    (exclusion,) = JobRepository(open_database()).load_exclusions(queries.find_job("banned").id)
    assert (exclusion.failure, bool(exclusion.changes)) == (("map", "heap"), True)


def test_secrets_that_were_stored_are_removed(released):
    database = open_database()
    records = database.fetch_rows("SELECT record FROM application_records")
    content = database.path.read_bytes() + b"".join(zlib.decompress(row[0]) for row in records)
    assert len(records) > 50
    assert b"hunter" not in content


@pytest.mark.slow
def test_a_released_wrapper_gets_its_settings_before_and_after_the_daemons_check(released):
    expected = read_json_fixture("expected/run.json.gz")[INPUTS["run"]["tuned"]["id"]]
    invoke_mrtune("pause", "tuned")
    invoke_mrtune("resume", "tuned")
    assert run_released_wrapper(released, "tuned").items() >= expected["mapred_site"].items()
    assert INPUTS["run"]["paused"]["id"] not in released.read_published_files()

    released.start_daemon(published_folder=released.published_directory, allow=["spills"])
    assert not released.worker.errors
    name = "upload password=hunter3"
    job = queries.find_job(name)
    assert job.status == "tuned", job.reason
    applied = get_effective_settings(run_released_wrapper(released, name))
    assert applied["sort_mb"] == get_effective_settings(job.settings)["sort_mb"] != 100


@pytest.mark.slow
def test_a_stored_throttle_is_withdrawn_and_other_settings_are_tried(released):
    throttle_key = "mapreduce.job.running.map.limit"
    assert throttle_key in queries.find_job("tuned").settings
    released.start_daemon(published_folder=released.published_directory, allow=["spills"])
    assert throttle_key not in run_released_wrapper(released, "tuned")
    state = load_job_detail(queries.find_job("tuned")).state
    assert (state.status, state.trial.purpose) == ("learning", "trial")
    assert "map_limit" not in state.trial.changes


@pytest.mark.slow
def test_settings_that_change_a_combiners_runs_are_withdrawn_with_a_reason(released):
    assert "mapreduce.task.io.sort.mb" in queries.find_job("banned").settings
    released.start_daemon()
    job = queries.find_job("banned")
    assert run_released_wrapper(released, "banned")["mapreduce.task.io.sort.mb"] == "100"
    assert "no longer pass the guard" in job.reason


def test_an_unfinished_tuning_resumes(released, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: INPUTS["uid"])
    tuning = INPUTS["tune"]["tune-unfinished"]
    result = invoke_mrtune("tune", "--json", *tuning["arguments"]).parse_json()
    assert sum(run["stored"] for run in result["runs"]) == 2
    assert queries.find_job(tuning["id"]).status != "unfinished"


def test_a_read_only_state_directory_is_read_without_being_migrated(
    service, small_disk, monkeypatch
):
    monkeypatch.setenv("MRTUNE_HOME", str(small_disk.path))
    restore_state(small_disk.path, small_disk.path / "published")
    subprocess.run(["mount", "-o", "remount,ro", small_disk.path], check=True)
    assert len(queries.list_jobs()) == len(EXPECTED["jobs"]) - 1
    assert invoke_mrtune("show", "paused", "--json").parse_json()["status"] == "paused"


def test_pause_works_on_a_full_disk_before_the_migration(tmp_path, small_disk, monkeypatch):
    monkeypatch.setenv("MRTUNE_HOME", str(small_disk.path))
    restore_state(small_disk.path, tmp_path / "published")
    small_disk.fill()
    assert invoke_mrtune("pause", "tuned").exit_code == 0
    assert not (tmp_path / f"published/{INPUTS['run']['tuned']['id']}.json").exists()
    assert invoke_mrtune("pause", "--all").exit_code == 0
    assert not list((tmp_path / "published").iterdir())


def test_a_copy_leaves_the_originals_published_files_alone(tmp_path, monkeypatch):
    restore_state(tmp_path / "original", tmp_path / "original/published")
    monkeypatch.setenv(
        "MRTUNE_HOME", str(shutil.copytree(tmp_path / "original", tmp_path / "copy"))
    )
    invoke_mrtune("pause", "--all")
    invoke_mrtune("reset", "tuned")
    assert len(list((tmp_path / "original/published").iterdir())) > 10
    assert not list((tmp_path / "copy/published").iterdir())


def test_corrupt_rows_and_an_empty_settings_file_affect_only_their_jobs(released):
    tuning_id = INPUTS["tune"]["tune-tuned"]["id"]
    (get_state_directory() / f"settings/{tuning_id}.xml").write_bytes(b"")
    execute_sql("runs.sqlite", "UPDATE trials SET record = '{' WHERE position = 1")
    execute_sql("service.sqlite", "UPDATE jobs SET standing = '{' WHERE name = 'banned'")
    execute_sql("service.sqlite", "UPDATE records SET record = x'00' WHERE rowid = 1")
    jobs = {job.name: job for job in queries.list_jobs()}
    assert [jobs[name].status for name in ("banned", "pipeline")] == ["set aside", "tuned"]
    assert jobs["tune-pipeline stage-a"].status == "tuned"
    assert (get_state_directory() / "runs.sqlite.unreadable").exists()


def test_a_corrupt_runs_database_is_kept_and_blocks_nothing(released):
    (get_state_directory() / "runs.sqlite").write_bytes(b"not a database" * 100)
    assert queries.find_job("tuned").status == "tuned"
    assert (get_state_directory() / "runs.sqlite.unreadable").exists()


def test_the_tunings_of_the_first_release_open():
    dump = gzip.decompress((RELEASED_DIRECTORY / "0.1.0/runs.sql.gz").read_bytes()).decode()
    restore_database(get_state_directory() / "runs.sqlite", dump)
    runs = [run for job in queries.list_jobs() for run in load_job_detail(job).runs]
    assert len(runs) == 6  # and one that was killed before it started a job
    assert all(run.job_ids for run in runs)
    assert [job.baseline_runtime_s for job in queries.list_jobs()] == [51.57, 42.43]
    assert queries.find_job("word count").status == "tuned"  # although its settings file is lost


def test_the_keys_of_a_stored_job_state_are_those_of_schema_2():
    outcome, details = JobState().to_json()
    assert json.loads(outcome).keys() >= set(SCHEMA_2_OUTCOME_KEYS.split())
    assert json.loads(details).keys() >= set(SCHEMA_2_DETAIL_KEYS.split())
