"""`mrtune inspect`."""

import json
import subprocess
import sys

from simulator.errors import ClusterError, HistoryError
from tests.support.history_files import JOB_ID, build_job_events, write_history, write_job
from tests.support.real_runs import load_first_job
from tuner.engines.mapreduce.run_summary import summarize_run
from tuner.terminal.inspection import format_run_summary


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_json_has_one_object_a_job(mrtune, tmp_path):
    with_conf = write_job(tmp_path / "a", conf={"io.sort.mb": 64, "mapreduce.map.memory.mb": 2048})
    without_conf = write_history(tmp_path / "b.jhist", build_job_events(maps=0), binary=True)
    result = mrtune("inspect", with_conf, without_conf, "--json")
    first, second = parse_json_lines(result)
    assert (result.returncode, result.stderr) == (0, "")
    expected = {"job_id": JOB_ID, "name": "word count", "state": "SUCCEEDED", "runtime_s": 30}
    assert first.items() >= {**expected, "maps": 2, "reduces": 1}.items()
    assert first["counters"]["SPILLED_RECORDS"] == 5000
    assert first["settings"]["mapreduce.task.io.sort.mb"] == "64"
    assert first["settings"]["mapreduce.map.java.opts"] == "-Xmx1639m"
    assert (second["settings"], second["tasks"]["map"]["median_s"]) == ({}, None)


def test_text_fits_80_columns_and_a_name_is_only_text(mrtune, tmp_path):
    name = "[bold]x\x1b[2J\x9b\u202e\nselect " + "column, " * 30
    options = {"mapreduce.map.java.opts": "-Dlong=" + "x" * 200}
    text = mrtune("inspect", write_job(tmp_path, name=name, conf=options)).stdout
    assert text.startswith(f"{JOB_ID} [bold]x\\x1b[2J\\x9b\\u202e select column")
    assert "SUCCEEDED after 30.0 s" in text
    assert all(len(line) <= 80 and line.isprintable() for line in text.split("\n"))


def test_a_missing_submit_time_is_not_shown_as_a_time():
    summary = summarize_run(load_first_job("terasort", submit_time_missing=True))
    assert summary.to_json()["submit_ms"] is None
    assert "time not recorded" in format_run_summary(summary)


def test_a_value_that_hadoop_cannot_read_does_not_hide_the_job(mrtune, tmp_path):
    (job,) = parse_json_lines(
        mrtune("inspect", "--json", write_job(tmp_path, conf={"io.sort.mb": "1g"}))
    )
    assert job["settings"] == {}
    assert "mapreduce.task.io.sort.mb is '1g'" in job["settings_problem"]


def test_corrupt_files_are_named_and_the_rest_shown(mrtune, tmp_path):
    (tmp_path / "cut.jhist").write_bytes(write_job(tmp_path).read_bytes()[:-500])
    result = mrtune("inspect", "--json", tmp_path / "absent", tmp_path)
    assert [job["job_id"] for job in parse_json_lines(result)] == [JOB_ID]
    absent, truncated = result.stderr.splitlines()
    assert "absent: no such file" in absent
    assert "cut.jhist: " in truncated
    assert result.returncode == HistoryError.exit_code


def test_a_job_id_needs_a_cluster(mrtune, tmp_path):
    result = mrtune("inspect", JOB_ID, env={"HADOOP_CONF_DIR": str(tmp_path)})
    assert result.returncode == ClusterError.exit_code
    assert "HADOOP_CONF_DIR" in result.stderr


def test_every_sample_is_shown_or_named(mrtune, samples):
    result = mrtune("inspect", samples / "history")
    for name, expected in json.loads((samples / "expected.json").read_text()).items():
        assert expected["job_id"] in result.stdout or name in result.stderr
    assert max(map(len, result.stdout.splitlines())) <= 80


def test_no_heavy_library_is_loaded(tmp_path):
    script = f"""
import sys
from tuner.cli.main import app
app(["inspect", {str(write_job(tmp_path))!r}], standalone_mode=False)
sys.exit(bool({{"numpy", "torch"}} & sys.modules.keys()))"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
