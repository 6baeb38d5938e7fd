import os
import signal
import subprocess
import sys
import threading
import uuid
from pathlib import Path

import psutil
import pytest

from connectors.launch import (
    KillFailedError,
    OutputDirectory,
    applications,
    kill_tagged_launch,
    launch_command,
    load_command_site,
)
from simulator.errors import ClusterError, ConfigurationError, MissingProgramError, NoJobError
from tests.support.edge_node import write_program
from tests.support.waiting import wait_until

TAG = f"mrtune-{uuid.uuid4().hex}"
TUNER_SOURCE = """
import signal, sys
from connectors.launch import OutputDirectory, launch_command, load_command_site
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background test run ignores it
site = load_command_site(["sh"])
with OutputDirectory(site, None, "name").allocate_path():
    launch_command(site, ["sh", "-c", sys.argv[1]], {}, sys.argv[2])
"""


def launch_script(site, script, **options):
    return launch_command(site, ["sh", "-c", script], {}, TAG, **options)


def get_states(cluster):
    return [app["state"] for app in cluster.apps.values()]


def wait_for_polls(cluster, count):
    target_count = cluster.list_count + count
    wait_until(lambda: cluster.list_count >= target_count)


def is_alive(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


@pytest.fixture
def running_tuner(fake_site, cluster, tmp_path):
    """Yield a tuner process and the pid of its command's child, beside another user's job."""
    cluster.submit_application(state="RUNNING", applicationTags="nightly")
    pid_file = tmp_path / "pid"
    script = f"cd {tmp_path}; hadoop state=RUNNING; sleep 60 & echo $! >new; mv new pid; wait"
    with subprocess.Popen([sys.executable, "-c", TUNER_SOURCE, script, TAG]) as tuner:
        wait_until(lambda: pid_file.exists() or tuner.poll() is not None)
        yield tuner, int(pid_file.read_text())
        tuner.kill()


def test_arguments_are_unchanged_and_the_users_tags_kept(fake_site, cluster):
    arguments = ["jar", "app.jar", "two words", "-mapper", "cat"]
    result = launch_command(fake_site, ["hadoop", *arguments], {"a": "b"}, TAG)
    (app,) = cluster.apps.values()
    assert result.succeeded
    assert (app["arguments"], app["applicationTags"]) == (arguments, f"nightly,{TAG}")
    assert not Path(app["conf_directory"]).exists()


def test_config_option_and_tags_of_the_command_are_redirected(fake_site, cluster, monkeypatch):
    monkeypatch.delenv("HADOOP_CONF_DIR")
    command = [
        "hadoop",
        "--config",
        str(fake_site.directory),
        "jar",
        "-D",
        "mapreduce.job.tags=own",
    ]
    launch_command(load_command_site(command), command, {}, TAG)
    (app,) = cluster.apps.values()
    assert app["conf_directory"] != str(fake_site.directory)
    assert (len(app["arguments"]), app["applicationTags"]) == (5, f"own,{TAG}")


def test_jobs_are_found_by_tag_or_log_in_submission_order(fake_site, cluster):
    result = launch_script(
        fake_site,
        f"hadoop; hadoop --config {fake_site.directory}; hadoop >/dev/null",
    )
    assert [job.job_id for job in result.jobs] == ["job_1_9998", "job_1_9999", "job_1_10000"]


def test_launch_waits_for_a_detached_job_and_its_containers(fake_site, cluster):
    app = cluster.submit_application(applicationTags=TAG, state="RUNNING", runningContainers=1)

    def finish_job():
        for change in ({"state": "FINISHED"}, {"runningContainers": -1}):
            wait_for_polls(cluster, 4)
            app.update(change)

    threading.Thread(target=finish_job, daemon=True).start()
    assert launch_script(fake_site, "true").job_ids
    assert app["runningContainers"] == -1


def test_launch_waits_for_a_client_in_the_background(fake_site):
    assert len(launch_script(fake_site, "(sleep 0.8; hadoop) &").jobs) == 1


def test_a_failed_job_without_history_is_reported_though_the_driver_exits_0(fake_site):
    result = launch_script(
        fake_site, "hadoop finalStatus=FAILED history=lost diagnostics=java.io.IOException"
    )
    assert (result.exit_code, result.succeeded, result.jobs) == (0, False, [])
    assert result.without_history == ["job_1_9998"]
    assert "java.io.IOException" in result.diagnostics
    assert "no history" in result.diagnostics


def test_a_failed_command_leaves_a_short_tail_without_secrets(fake_site):
    script = r'cat; seq 5000; printf "\377\n"; echo "login $2 db.password=hunter2" >&2; exit 3'
    result = launch_command(fake_site, ["sh", "-c", script, "sh", "--password", "s3cret"], {}, TAG)
    assert (result.exit_code, result.job_ids, result.diagnostics) == (3, [], "")
    assert result.tail.endswith("login <hidden> db.password=<hidden>")
    assert len(result.tail) < 1000


def test_a_missing_program_is_named(fake_site):
    with pytest.raises(MissingProgramError, match="no-such-program"):
        launch_command(fake_site, ["no-such-program"], {}, TAG)


def test_timeout_kills_the_launched_jobs_but_not_one_in_a_printed_log(fake_site, cluster):
    older = cluster.submit_application(state="RUNNING", startedTime=1000)
    untagged = cluster.submit_application(state="RUNNING")
    logged_ids = (older["id"], "application_5_0001", untagged["id"])
    script = "".join(f"echo Submitted application {logged}; " for logged in logged_ids) + "sleep 60"
    result = launch_script(fake_site, script, timeout_s=1)
    assert (result.timed_out, result.succeeded) == (True, False)
    assert result.job_ids == ["job_1_9999"]
    assert get_states(cluster) == ["RUNNING", "KILLED"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_removes_only_the_launchs_processes_jobs_and_output(running_tuner, cluster, number):
    tuner, child = running_tuner
    os.kill(tuner.pid, number)
    assert tuner.wait(20) in (-number, 128 + number)
    assert get_states(cluster) == ["RUNNING", "KILLED"]
    assert not is_alive(child)
    assert not Path(cluster.apps["application_1_9999"]["conf_directory"]).exists()
    assert not any(cluster.get_local_path("/user/ann/.mrtune").iterdir())


def test_launch_of_a_crashed_tuner_is_killed_by_its_tag(running_tuner, fake_site, cluster):
    tuner, child = running_tuner
    tuner.kill()
    tuner.wait()
    assert is_alive(child)
    kill_tagged_launch(fake_site, TAG)
    assert not is_alive(child)
    assert get_states(cluster) == ["RUNNING", "KILLED"]
    assert not Path(cluster.apps["application_1_9999"]["conf_directory"]).exists()


def test_jobs_are_found_in_hives_log(fake_site, cluster):
    job = cluster.submit_application()
    session = cluster.submit_application(applicationType="TEZ")
    result = launch_script(
        fake_site,
        "echo 'set hive.execution.engine=tez'; "
        f"echo 'Starting Job = {job['id'].replace('application', 'job')}, Tracking URL = x'; "
        f"echo 'Status: Running (Executing on YARN cluster with App id {session['id']})'",
    )
    assert (result.job_ids, result.other_engines) == (["job_1_9998"], ("Tez",))


def test_tez_and_spark_are_neither_awaited_nor_killed(fake_site, cluster):
    others = "; ".join(f"hadoop applicationType={kind} state=RUNNING" for kind in ("TEZ", "SPARK"))
    assert launch_script(fake_site, others).other_engines == ("Spark", "Tez")
    kill_tagged_launch(fake_site, TAG)
    assert get_states(cluster) == ["RUNNING", "RUNNING"]


def test_script_that_unexpectedly_starts_tez_beside_mapreduce_is_not_tuned(fake_site):
    with pytest.raises(NoJobError, match="also runs on Tez"):
        launch_script(fake_site, "hadoop; hadoop applicationType=TEZ")


@pytest.mark.parametrize("state", ["FINISHED", "RUNNING"])
def test_job_that_the_resource_manager_evicts_during_the_launch_counts(
    fake_site, cluster, tmp_path, state
):
    os.mkfifo(gate := tmp_path / "gate")

    def evict_first_job():
        wait_until(lambda: cluster.apps)
        wait_for_polls(cluster, 2)
        cluster.evicted_ids.update(cluster.apps)
        gate.write_text("")

    threading.Thread(target=evict_first_job, daemon=True).start()
    result = launch_script(fake_site, f"hadoop state={state} >/dev/null; cat {gate}; hadoop")
    assert result.succeeded
    assert [job.job_id for job in result.jobs] == ["job_1_9998", "job_1_9999"]


@pytest.mark.parametrize(
    ("fields", "job_count", "without_history", "succeeded"),
    [
        ({}, 2, [], True),
        ({"finalStatus": "FAILED"}, 2, [], False),
        ({"history": "lost"}, 2, ["job_1_9998"], True),
        ({"startedTime": 1000}, 1, [], True),
    ],
)
def test_logged_job_that_is_evicted_unseen_is_read_from_its_history(
    fake_site, cluster, fields, job_count, without_history, succeeded
):
    application_id = cluster.submit_application(**fields)["id"]
    cluster.evicted_ids.add(application_id)
    result = launch_script(fake_site, f"echo Submitted application {application_id}; hadoop")
    assert (len(result.job_ids), result.without_history) == (job_count, without_history)
    assert result.succeeded == succeeded


def test_environment_file_that_drops_the_settings_is_the_reported_cause(
    fake_site, tmp_path, monkeypatch
):
    export = f"export HADOOP_CONF_DIR={fake_site.directory}\n"
    monkeypatch.setenv("HIVE_CONF_DIR", str(tmp_path))
    (tmp_path / "hive-env.sh").write_text(export)
    write_program(tmp_path / "bin/hive", '#!/bin/sh\n. "$HIVE_CONF_DIR/hive-env.sh"; hadoop')
    for command in (["hive"], ["sh", "-c", "hive"]):
        with pytest.raises(ConfigurationError, match=r"not applied.*hive-env\.sh"):
            launch_command(fake_site, command, {"a": "b"}, TAG)


def test_kill_that_rest_refuses_goes_through_the_yarn_command(fake_site, cluster):
    cluster.kill_status = 403
    cluster.submit_application(state="RUNNING", applicationTags=TAG)
    assert launch_script(fake_site, "sleep 60", timeout_s=0.1).timed_out
    assert get_states(cluster) == ["KILLED"]


@pytest.mark.parametrize("kill_status", [403, 202], ids=["refused", "accepted without effect"])
def test_output_is_kept_until_a_job_that_cannot_be_killed_has_ended(
    fake_site, cluster, tmp_path, monkeypatch, kill_status
):
    monkeypatch.setattr(applications, "KILL_TIMEOUT_S", 0.1)
    write_program(tmp_path / "bin/yarn", "#!/bin/sh\nexit 1")
    cluster.kill_status = kill_status
    app = cluster.submit_application(state="RUNNING", applicationTags=TAG)
    output_directory = OutputDirectory(fake_site, None, "name")

    with pytest.raises(KillFailedError, match=app["id"]), output_directory.allocate_path() as path:
        cluster.get_local_path(path).mkdir()
        launch_script(fake_site, "sleep 60", timeout_s=0.1)
    with pytest.raises(ClusterError, match="still writing"), output_directory.allocate_path():
        pass
    assert cluster.get_local_path(path).exists()

    app["state"] = "FINISHED"
    with output_directory.allocate_path():
        assert not cluster.get_local_path(path).exists()
