"""`mrtune tune` on real Hadoop, with tiny jobs."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from connectors.config.reader import load_site_conf, read_properties
from connectors.hdfs import Hdfs
from connectors.yarn import Yarn
from tests.support.history_files import write_job
from tests.support.waiting import wait_until
from tuner.oneshot.command_store import open_command_store
from tuner.store.connection import open_database

SECRET = "hunter2"


@pytest.fixture
def hadoop(sandbox, monkeypatch):
    """The sandbox, with this test's own store."""
    for name, value in sandbox.items():
        if name != "MRTUNE_HOME":
            monkeypatch.setenv(name, value)
    return load_site_conf()


def list_trial_states(command, site):
    with open_command_store(command, site) as store:
        return [trial.state for trial in store.list_trials()]


def find_second_application(site):
    rows = open_database().fetch_rows("SELECT id FROM trials ORDER BY rowid")
    return len(rows) == 2 and Yarn(site).list_applications(f"mrtune-{rows[1]['id']}")


@pytest.mark.sandbox
def test_an_interrupted_tuning_resumes_and_its_gain_validates(hadoop, mrtune, tmp_path):
    for number in range(6):
        (tmp_path / f"part{number}").write_text("to be or not to be\n" * (number + 1))
    source = f"/tune-{time.time_ns()}"
    subprocess.run(["hadoop", "fs", "-put", tmp_path, source], check=True)
    program = ["hadoop", "jar", os.environ["HADOOP_EXAMPLES_JAR"], "wordcount"]
    command = [
        *program,
        f"-Ddb.password={SECRET}",
        "-Dmapreduce.task.io.sort.factor=9",
        source,
        "{output}",
    ]
    arguments = ["tune", "--runs", "3", "--allow", "uber,combine", "--json", "--", *command]

    first = subprocess.Popen([Path(sys.executable).with_name("mrtune"), *arguments])
    (trial,) = wait_until(lambda: find_second_application(hadoop), 300)
    first.send_signal(signal.SIGINT)
    assert first.wait(60) == 130
    assert Yarn(hadoop).fetch_application(trial.id).final_status == "KILLED"
    assert list_trial_states(command, hadoop) == ["SUCCEEDED", "INTERRUPTED"]

    completed = mrtune(*arguments)
    assert completed.returncode == 0, completed.stderr
    result = json.loads(completed.stdout)
    runs = [(run["purpose"], run["state"], run["stored"]) for run in result["runs"]]
    assert runs == [
        ("baseline", "SUCCEEDED", True),
        ("trial", "SUCCEEDED", False),
        ("confirmation", "SUCCEEDED", False),
    ]
    assert result["best_runtime_s"] < result["baseline_runtime_s"]
    assert result["output"] == "equal"
    assert result["settings"] == read_properties(Path(result["settings_file"])).values != {}
    assert result["left_alone"]["set by the command line"] == ["mapreduce.task.io.sort.factor"]

    stored_bytes = b"".join(
        f.read_bytes() for f in Path(os.environ["MRTUNE_HOME"]).rglob("*") if f.is_file()
    )
    assert SECRET not in stored_bytes.decode("latin-1") + completed.stdout + completed.stderr
    checked = mrtune("validate", "--pairs", "2", "--json", "--", *command)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    verdict = json.loads(checked.stdout)
    assert (verdict["settings"], verdict["output"]) == (result["settings"], "equal")
    assert [run["purpose"][0] for run in verdict["runs"]] == list("bttb")

    (job,) = map(json.loads, mrtune("jobs", "--json").stdout.splitlines())
    assert (job["status"], job["best_runtime_s"]) == ("tuned", verdict["advised_runtime_s"])
    assert json.loads(mrtune("export", job["id"], "--json").stdout) == result["settings"]
    hdfs = Hdfs(hadoop)
    assert not [e for e in hdfs.list(hdfs.resolve_path(".mrtune")) if e.name.startswith("mrtune-")]
    assert len(list(hdfs.list(source))) == 6


@pytest.mark.sandbox
def test_another_jobs_advice_is_accepted_and_its_gain_is_not_claimed(hadoop, mrtune, tmp_path):
    (sample := tmp_path / "sample").write_text("to be or not to be\n")
    source = f"/validate-{time.time_ns()}"
    subprocess.run(["hadoop", "fs", "-put", sample, source], check=True)
    program = ["hadoop", "jar", os.environ["HADOOP_EXAMPLES_JAR"], "wordcount", source, "{output}"]
    options = ["--pairs", "2", "--objective", "cost", "--history", write_job(tmp_path, 20, 2)]
    completed = mrtune("validate", *options, "--", *program)
    assert completed.returncode == 0, completed.stdout + completed.stderr
    text = " ".join(completed.stdout.split())
    assert "yarn.app.mapreduce.am.resource.mb=1024" in text
    assert "output equal" in text and "not the gain on that cluster" in text


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("command", "code", "cause"),
    [
        ("sh -c 'echo no such table >&2; exit 3'", 5, "no such table"),
        ("true", 6, "started no MapReduce job"),
        ("no-such-program", 8, "no-such-program"),
    ],
)
def test_a_command_that_gives_no_baseline(hadoop, mrtune, command, code, cause):
    completed = mrtune("tune", "--repeatable", "--", *shlex.split(command))
    assert (completed.returncode, completed.stdout) == (code, "")
    assert cause in completed.stderr and "Traceback" not in completed.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("-- hadoop jar app.jar in out", 2, "{output}"),
        ("-- ./nightly.sh {output}", 2, "--repeatable"),
        ("--allow everything -- hadoop jar app.jar in {output}", 2, "splits, reducers"),
        ("-- hadoop jar a.jar -D mapred.tasktracker.map.tasks.maximum=4 {output}", 2, "slots"),
        ("-- hadoop jar app.jar in {output}", 4, "HADOOP_CONF_DIR"),
    ],
)
def test_what_is_refused_before_anything_runs(mrtune, tmp_path, arguments, code, cause):
    completed = mrtune("tune", *arguments.split(), env={"HADOOP_CONF_DIR": str(tmp_path)})
    assert completed.returncode == code
    assert cause in completed.stderr
