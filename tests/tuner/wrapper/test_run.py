"""`mrtune run` as a real process, around a script that prints the mapred-site.xml that it gets."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from connectors.config.reader import parse_properties
from connectors.config.writer import write_settings
from connectors.local.files import write_atomically
from simulator.hadoop.mapreduce import keys
from tests.support.edge_node import write_program
from tests.support.python39 import find_python39
from tests.support.waiting import wait_until
from tuner.service.deployment_files import build_single_file
from tuner.wrapper.launch_metadata import LaunchMetadata
from tuner.wrapper.proposal import SettingsProposal
from tuner.wrapper.settings_file import PublishedSettings, get_file_path

SORT_MB = "mapreduce.task.io.sort.mb"
OPTIONS = "mapreduce.map.java.opts"
BEST = SettingsProposal("best", {"sort_mb": 64, "map_heap_mb": 900})
TRIAL = SettingsProposal("trial", {"sort_mb": 16})
SCRIPT = '#!/bin/sh\ncat "$HADOOP_CONF_DIR/mapred-site.xml"\neval "$THEN"\n'


class Job:
    """A recurring script, with the outcome of its latest run."""

    def __init__(self, directory):
        self.script = write_program(directory / "job.sh", SCRIPT)
        self.published_directory = directory / "published"
        self.published_directory.mkdir(mode=0o755)
        self.program = [Path(sys.executable).with_name("mrtune"), "run"]
        self.arguments = []

    def start(self, then="", **variables):
        command = [*self.program, "--folder", self.published_directory, "--", self.script]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = {**os.environ, "THEN": then, **variables}
        return subprocess.Popen([*command, *self.arguments], env=environment, **pipes)

    def run(self, then="", **variables):
        """Run the job, followed by the shell code `then`, and return its configuration."""
        process = self.start(then, **variables)
        output, self.warning = process.communicate(timeout=60)
        self.exit_code = process.returncode
        conf = parse_properties(output, "the site").values
        self.stamp = LaunchMetadata.from_text(conf.get(keys.LAUNCH_METADATA, ""))
        return conf

    def publish(self, **fields):
        job_id = self.stamp.job_id
        settings = PublishedSettings(
            job_id, self.stamp.context, "1" * 12, BEST, SettingsProposal(), 10**13, [], []
        )
        self.file = get_file_path(self.published_directory, job_id)
        write_atomically(self.file, settings._replace(**fields).to_bytes(), 0o644)


@pytest.fixture
def job(tmp_path, monkeypatch):
    site = {OPTIONS: "-Xmx500m -Dq='a b' -XX:+Own", keys.TAGS: "mine"}
    for name in ("conf", "tmp"):
        (tmp_path / name).mkdir()
    write_settings(tmp_path / "conf/mapred-site.xml", site)
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path / "conf"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    new_job = Job(tmp_path)
    assert SORT_MB not in new_job.run() and not new_job.warning
    new_job.publish()
    return new_job


def test_only_tuned_flags_and_the_tag_are_added_and_the_overlay_is_removed(job, tmp_path):
    conf = job.run()
    assert (conf[SORT_MB], conf[OPTIONS]) == ("64", "-Dq='a b' -XX:+Own -Xmx900m")
    assert (conf[keys.TAGS], job.stamp.proposal) == (f"mine,{job.stamp.tag}", BEST)
    assert not list((tmp_path / "tmp").iterdir())
    assert job.run(MRTUNE_DISABLE="1").keys() == {OPTIONS, keys.TAGS}
    assert SORT_MB not in job.run(HADOOP_USER_NAME="another")


def test_a_trial_runs_once_and_expires_to_the_best(job):
    job.publish(trial=TRIAL)
    assert [job.run()[SORT_MB] for _ in range(2)] == ["16", "64"]
    job.publish(serial="2" * 12, trial=TRIAL, expires_ms=1)
    assert job.run()[SORT_MB] == "64"


@pytest.mark.parametrize("then", ["exit 7", "kill -KILL $PPID; sleep 60 >&- 2>&- 3>&- 4>&-"])
def test_job_runs_untuned_after_a_failure_until_the_daemon_has_seen_it(job, then):
    job.run(then)
    failed = job.stamp
    wait_until(lambda: SORT_MB not in job.run())
    assert SORT_MB not in job.run() and job.stamp.failed == failed
    job.publish(failures_seen=[failed.launch])
    assert SORT_MB in job.run()


def test_changed_code_or_site_suspends_the_settings_but_a_new_mtime_does_not(job, tmp_path):
    os.utime(job.script, (0, 0))
    assert SORT_MB in job.run()
    job.script.write_text(SCRIPT + "true\n")
    assert SORT_MB not in job.run()
    job.script.write_text(SCRIPT)
    write_settings(tmp_path / "conf/yarn-site.xml", {OPTIONS: "-XX:+UseG1GC"})
    assert SORT_MB not in job.run()


def test_hanging_or_broken_site_file_does_not_block_the_job(job, tmp_path):
    os.mkfifo(core := tmp_path / "conf/core-site.xml")
    assert SORT_MB not in job.run() and b"timed out" in job.warning
    core.unlink()
    core.write_text("<broken")
    assert SORT_MB not in job.run("exit 9") and job.exit_code == 9


def test_streams_codes_and_the_environment_are_the_commands_own(job):
    process = job.start("cat; echo $LC_CTYPE. >&2; exit 42", LANG="C", LC_ALL="", LC_CTYPE="")
    output, errors = process.communicate(b"\xff\x00in")
    assert (output[-4:], errors, process.returncode) == (b"\xff\x00in", b".\n", 42)
    job.script.write_text("echo no first line")
    assert job.start().communicate()[0] == b"no first line\n"
    job.script.unlink()
    assert job.start().wait(60) == 127


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGKILL])
def test_signal_is_forwarded_and_determines_the_exit_status(job, number):
    with job.start("echo ready >&2; exec sleep 300") as process:
        process.stderr.readline()
        (child,) = psutil.Process(process.pid).children()
        process.send_signal(number)
        assert process.communicate(timeout=60) and process.returncode == -number
    wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize(
    "start",
    [
        "sh {} &",
        f'{sys.executable} -c \'import subprocess; subprocess.Popen(["sh", "{{}}"])\'',
    ],
)
def test_work_in_the_background_keeps_its_configuration(job, tmp_path, start):
    os.mkfifo(gate := tmp_path / "gate")
    (work := tmp_path / "work").write_text(
        f'cat {gate}; cp "$HADOOP_CONF_DIR/mapred-site.xml" {tmp_path}/seen'
    )
    job.run(f"exec >/dev/null 2>&1; {start.format(work)}")
    job.run()
    gate.write_text("go")
    wait_until((tmp_path / "seen").exists)
    wait_until(lambda: job.run() and not list((tmp_path / "tmp").iterdir()))


def test_single_file_runs_on_the_standard_library_of_python_3_9(job, tmp_path):
    (tmp_path / "mrtune-run").write_bytes(build_single_file())
    (tmp_path / "conf/hadoop-env.sh").write_text(f"export HADOOP_CONF_DIR={tmp_path}/conf")
    job.program = [find_python39(), "-I", "-S", tmp_path / "mrtune-run"]
    assert job.run()[SORT_MB] == "64" and not job.warning
    job.arguments = ["--name", "hive.execution.engine=tez"]
    assert SORT_MB not in job.run() and not job.warning


def test_beeline_never_gets_the_clients_jvm_options(job, tmp_path):
    job.script = job.script.rename(tmp_path / "beeline")
    job.run()
    job.publish()
    assert SORT_MB not in job.run() and b"JVM options" in job.warning
    job.publish(best=TRIAL)
    assert job.run()[SORT_MB] == "16"


def test_untrusted_file_is_named_on_stderr(job):
    job.file.chmod(0o666)
    assert SORT_MB not in job.run() and job.exit_code == 0
    assert f"{job.file} is ignored".encode() in job.warning


def test_missing_published_directory_is_named(job, tmp_path):
    job.published_directory = tmp_path / "typo"
    assert SORT_MB not in job.run() and job.exit_code == 0
    assert b"typo does not exist" in job.warning


def test_paused_job_does_not_blame_an_earlier_failure(job):
    job.run("exit 7")
    job.run()
    assert b"earlier run failed" in job.warning
    job.file.unlink()
    assert SORT_MB not in job.run() and not job.warning


def test_environment_file_that_drops_the_settings_is_named(job, tmp_path):
    (tmp_path / ".hadoop-env").write_text(f"export HADOOP_CONF_DIR={tmp_path}/conf")
    assert job.run("exit 3", HOME=str(tmp_path)).keys() == {OPTIONS, keys.TAGS}
    assert job.exit_code == 3
    assert b"not applied" in job.warning and b".hadoop-env" in job.warning


def test_yarn_conf_dir_is_not_introduced(job):
    job.run('echo "${YARN_CONF_DIR-unset}" >&2')
    assert job.warning == b"unset\n"
