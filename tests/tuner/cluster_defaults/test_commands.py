import json
import re
import shutil
import subprocess
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from connectors.config.reader import load_site_conf
from connectors.history.mapreduce.remote import fetch_job
from connectors.local.clock import get_time_ms
from simulator.errors import ConfigurationError, UsageError
from simulator.units import DAY_MS
from tests.support.cluster_defaults import replace_in_file, snapshot_directory
from tests.support.fake_cloudera import BASE_GROUP
from tests.support.history_files import write_job
from tests.support.real_runs import load_baseline, load_first_job
from tuner.service.ingestion.assignment import assign_application
from tuner.store import site_changes
from tuner.store.connection import open_database
from tuner.store.runs.run_writer import RunWriter

SORT_FACTOR_KEY = "mapreduce.task.io.sort.factor"


def store_runs(runs):
    RunWriter(open_database()).add_applications(list(map(assign_application, runs)), get_time_ms())


def shift_run(run, submit_ms):
    """Return `run` as if it had been submitted at `submit_ms`."""

    def shift_times(record, names):
        times_ms = {name: getattr(record, name) for name in names}
        offset_ms = submit_ms - run.submit_ms
        return {name: time_ms and time_ms + offset_ms for name, time_ms in times_ms.items()}

    attempt_names = ("start_ms", "finish_ms", "input_done_ms", "merge_done_ms")
    attempts = [attempt._replace(**shift_times(attempt, attempt_names)) for attempt in run.attempts]
    run_names = ("submit_ms", "am_start_ms", "launch_ms", "finish_ms")
    return replace(run, attempts=attempts, **shift_times(run, run_names))


def test_nothing_changes_without_a_yes(run_command, conf_directory, history):
    before = snapshot_directory(conf_directory)
    arguments = ("apply", history, "-D", f"{SORT_FACTOR_KEY}=64")
    shown = run_command(*arguments, "--dry-run").stdout
    assert f"yarn-site.xml\n  {SORT_FACTOR_KEY}\n-   12\n+   64" in shown and "word count" in shown
    assert "hunter2" not in shown
    run_command(*arguments, answer="\n")
    with pytest.raises(UsageError, match="--yes"):
        run_command(*arguments)
    assert snapshot_directory(conf_directory) == before
    assert "mrtune rollback 1" in run_command(*arguments, answer="y\n").stdout
    assert "Nothing to change" in run_command(*arguments).stdout
    run_command("rollback", answer="n\n")
    assert load_site_conf(conf_directory).values[SORT_FACTOR_KEY] == "64"
    assert json.loads(run_command("rollback", "--yes", "--json").stdout)["rolled_back"]
    assert snapshot_directory(conf_directory) == before
    assert "Nothing to roll back" in run_command("rollback").stdout


def test_rollback_stops_at_a_key_that_someone_has_changed(run_command, conf_directory, history):
    run_command(
        "apply",
        history,
        "-D",
        f"{SORT_FACTOR_KEY}=64",
        "-D",
        "io.sort.spill.percent=0.9",
        "--allow",
        "spills,slowdown",
        "--yes",
    )
    yarn_site = conf_directory / "yarn-site.xml"
    yarn_site.write_text(yarn_site.read_text().replace(">64<", ">20<"))
    before = snapshot_directory(conf_directory)
    with pytest.raises(ConfigurationError, match=f"someone has changed {SORT_FACTOR_KEY}"):
        run_command("rollback", "--yes")
    assert snapshot_directory(conf_directory) == before
    run_command("rollback", "--yes", "--keep-theirs")
    values = load_site_conf(conf_directory).values
    assert values[SORT_FACTOR_KEY] == "20" and "mapreduce.map.sort.spill.percent" not in values


def test_a_broken_site_file_is_named_with_its_line(run_command, conf_directory, history):
    (conf_directory / "yarn-site.xml").write_text("<configuration>\n<property>\n</configuration>")
    with pytest.raises(ConfigurationError, match=r"yarn-site\.xml, line 3"):
        run_command("apply", history, "--yes")


def test_rollback_skips_a_change_to_another_directory_unless_it_is_named(
    run_command, conf_directory, history, tmp_path, monkeypatch
):
    other = shutil.copytree(conf_directory, tmp_path / "other")
    for directory in (conf_directory, other):
        monkeypatch.setenv("HADOOP_CONF_DIR", str(directory))
        run_command("apply", history, "-D", f"{SORT_FACTOR_KEY}=64", "--yes")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(conf_directory))
    run_command("rollback", "--yes")
    with pytest.raises(UsageError, match="mrtune rollback 2"):
        run_command("rollback", "--yes")
    assert [
        load_site_conf(directory).values[SORT_FACTOR_KEY] for directory in (conf_directory, other)
    ] == ["12", "64"]
    run_command("rollback", 2, "--yes")
    assert snapshot_directory(other) == snapshot_directory(conf_directory)


def test_changes_to_one_key_are_not_undone_out_of_order(run_command, history):
    for value in (64, 12):
        run_command(
            "apply", history, "-D", f"{SORT_FACTOR_KEY}={value}", "--allow", "slowdown", "--yes"
        )
    with pytest.raises(UsageError, match="mrtune rollback 2"):
        run_command("rollback", 1, "--yes")


def test_without_a_source_the_clusters_and_the_daemons_jobs_count(run_command, monkeypatch):
    names = ("wordcount", "join", "grep")
    store_runs(map(load_first_job, names[:2]))
    monkeypatch.setattr(
        "tuner.advice.history_loader.read_source", lambda *_: map(load_first_job, names[1:])
    )
    monkeypatch.setattr(
        "tuner.advice.history_loader._fetch_cluster", lambda _: load_baseline("join").cluster
    )
    result = json.loads(run_command("apply", "--dry-run", "--json").stdout)
    assert {job["job_id"] for job in result["jobs"]} == {
        load_first_job(name).job_id for name in names
    }
    assert result["settings"] and not result["applied"]
    assert result["history"]["job_count"] == 2


def test_the_span_that_was_read_is_stated_and_not_the_requested_one(run_command, monkeypatch):
    now_ms = round(time.time() * 1000)

    def build_run(name, age_days):
        return shift_run(load_first_job(name), now_ms - age_days * DAY_MS)

    store_runs([build_run("join", 30)])
    runs = [build_run("grep", 7), build_run("wordcount", 1)]
    monkeypatch.setattr("tuner.advice.history_loader.read_source", lambda *_: runs)
    monkeypatch.setattr(
        "tuner.advice.history_loader._fetch_cluster", lambda _: load_baseline("join").cluster
    )
    result = run_command("apply", "--since", "35d", "--dry-run", "--json")
    text = " ".join(result.stderr.split())
    assert "covers 6.0 days: 2 run(s)" in text and "nothing for the first 28.0 days" in text
    assert "add 1 older run(s)" in text
    assert json.loads(result.stdout)["history"] == {
        "first_finish_ms": runs[0].finish_ms,
        "last_finish_ms": runs[1].finish_ms,
        "job_count": 2,
    }
    assert "nothing for" not in run_command("apply", "--since", "7.5d", "--dry-run").stdout


def test_one_jobs_invalid_setting_stops_nothing(run_command, history):
    job_id = "job_1700000000000_0099"
    write_job(history, job_id=job_id, name="odd", conf={"mapreduce.task.io.sort.mb": "100m"})
    result = run_command("apply", history, "-D", f"{SORT_FACTOR_KEY}=64", "--dry-run", "--json")
    assert len(json.loads(result.stdout)["jobs"]) == 1 and job_id in result.stderr


def test_control_characters_in_a_site_file_are_escaped(run_command, conf_directory, history):
    options = "<property><name>mapred.child.java.opts</name><value>-Da=\x9b2J</value></property>"
    replace_in_file(
        conf_directory / "yarn-site.xml", "</configuration>", f"{options}</configuration>"
    )
    arguments = ("-D", "mapred.child.java.opts=-Da=b", "--allow", "slowdown", "--yes")
    for result in (run_command("apply", history, *arguments), run_command("rollback", "--yes")):
        assert "\\x9b2J" in result.stdout and "\x9b" not in result.stdout


@pytest.mark.parametrize("command_name", ["apply", "rollback"])
def test_tuned_jobs_are_named_first_and_invalidated_only_by_a_change(
    run_command, history, monkeypatch, command_name
):
    arguments = ("apply", history, "-D", f"{SORT_FACTOR_KEY}=64")
    if command_name == "rollback":
        run_command(*arguments, "--yes")
        arguments = ("rollback",)
    reasons = []
    tuned_job = SimpleNamespace(id="0123456789ab", name="nightly")
    monkeypatch.setattr(site_changes, "list_tuned_jobs", lambda: [tuned_job])
    monkeypatch.setattr(site_changes, "invalidate_tuned_jobs", reasons.append)
    declined = run_command(*arguments, "--json", answer="n\n")
    assert declined.stderr.index("nightly") < declined.stderr.index("[y/N]")
    assert json.loads(declined.stdout)["tuned_jobs"] == [vars(tuned_job)] and not reasons
    run_command(*arguments, "--yes")
    assert json.loads(run_command(*arguments, "--yes", "--json").stdout)["tuned_jobs"] == []
    assert len(reasons) == 1 and f"mrtune {command_name}" in reasons[0]


def test_through_cloudera_manager(run_command, cloudera, history):
    before = cloudera.generate_client_configs()
    result = run_command(
        "apply",
        history,
        "-D",
        f"{SORT_FACTOR_KEY}=100",
        "--cloudera-manager",
        cloudera.url,
        "--yes",
        "--json",
    )
    assert (
        json.loads(result.stdout)["applied"] and cloudera.deployed[BASE_GROUP] != before[BASE_GROUP]
    )
    run_command("rollback", "--yes")
    assert cloudera.deployed == before


@pytest.mark.sandbox
def test_the_next_real_job_gets_the_new_defaults(sandbox, mrtune, history, tmp_path):
    conf_directory = shutil.copytree(sandbox["HADOOP_CONF_DIR"], tmp_path / "private")
    before = snapshot_directory(conf_directory)
    env = {**sandbox, "HADOOP_CONF_DIR": str(conf_directory)}
    applied = mrtune("apply", history, "--allow", "slowdown", "--yes", "--json", env=env)
    assert applied.returncode == 0, applied.stderr
    settings = json.loads(applied.stdout)["settings"]

    (tmp_path / "input.txt").write_text("one line\n")
    job = subprocess.run(
        "mapred streaming -D mapreduce.job.ubertask.enable=true -D mapreduce.job.maps=1"
        ' -D mapreduce.job.reduces=0 -mapper cat -input "$IN" -output "$OUT"',
        shell=True,
        env={**env, "IN": (tmp_path / "input.txt").as_uri(), "OUT": (tmp_path / "out").as_uri()},
        capture_output=True,
        text=True,
    )
    assert job.returncode == 0, job.stderr
    run = fetch_job(load_site_conf(conf_directory), re.search(r"job_\d+_\d+", job.stderr)[0], 60)
    assert settings and {key: run.conf[key] for key in settings} == settings

    assert mrtune("rollback", "--yes", env=env).returncode == 0
    assert snapshot_directory(conf_directory) == before
